// What belongs to the whole process: its devices, its compute pool and the library's version.
#pragma once

#include <plait/export.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

struct Device {
  std::string name;  ///< for LoadOptions::device
  std::string type;
  std::string description;
};

PLAIT_API std::vector<Device> devices();

/// Whether the libraries that a device such as "cuda" needs are installed. Unlike `devices`, it starts no
/// driver, so the process may still fork. There may be no such device all the same.
PLAIT_API bool is_installed(std::string_view device);

/// Adds the device, functions and operators of a plug-in: see <plait/plugin.h>. It is never unloaded, and
/// loading it again does nothing. Throws DeviceError.
PLAIT_API void load_plugin(const std::filesystem::path& path);

/// Resizes the compute pool. 0 restores the default: PLAIT_THREADS, or the CPUs that the process may use.
PLAIT_API void set_threads(unsigned threads);

/// Such as "0.1.0".
PLAIT_API std::string_view version();

}  // namespace plait
