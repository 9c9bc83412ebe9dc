// What belongs to the whole process: its devices, its compute pool and the library's version.
#pragma once

#include <plait/export.h>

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

/// Resizes the compute pool. 0 restores the default: PLAIT_THREADS, or the CPUs that the process may use.
PLAIT_API void set_threads(unsigned threads);

/// Such as "0.1.0".
PLAIT_API std::string_view version();

}  // namespace plait
