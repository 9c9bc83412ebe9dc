#include "backends/plugin/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"

namespace plait::plugin {
namespace {

constexpr uint32_t oldest_version = 1;
/// A huge page. Anything above it is a mistake, and could overflow the sizes that it is added to.
constexpr size_t max_padding = size_t{2} << 20;

/// `least` is where the members that cannot be left out end.
template <class Table>
Table read_table(const Table* table, size_t least, std::string_view name) {
  require<DeviceError>(table->size >= least, "its {} has size {}; expected at least {}", name, table->size,
                       least);
  Table known{};
  std::memcpy(&known, table, std::min(table->size, sizeof(Table)));
  return known;
}

template <class... Functions>
bool all_or_none(Functions... functions) {
  return ((functions != nullptr) && ...) || ((functions == nullptr) && ...);
}

void check_needs(const plait_plugin_device& device) {
  for (const auto& [name, bytes] :
       {std::pair{"alignment", device.alignment}, {"row_padding", device.row_padding}}) {
    require<DeviceError>(bytes == 0 || (std::has_single_bit(bytes) && bytes <= max_padding),
                         "its device's {} is {}; expected 0 or a power of two up to {}", name, bytes,
                         max_padding);
  }
  require<DeviceError>(device.tail_padding <= max_padding,
                       "its device's tail_padding is {}; expected at most {}", device.tail_padding,
                       max_padding);
}

void check_functions(const plait_plugin_device& device) {
  const auto need = [](bool holds, std::string_view what) {
    require<DeviceError>(holds, "its device must have {}", what);
  };
  need(device.name != nullptr, "a name");
  need(device.describe && device.claim && device.compile && device.launch && device.destroy_executable,
       "describe, claim, compile, launch and destroy_executable");
  need(all_or_none(device.allocate, device.release), "both allocate and release, or neither");
  need(all_or_none(device.upload, device.download), "both upload and download, or neither");
  need(all_or_none(device.create_stream, device.finish, device.destroy_stream),
       "all of create_stream, finish and destroy_stream, or none");
  need(all_or_none(device.record_event, device.wait_event, device.destroy_event),
       "all of record_event, wait_event and destroy_event, or none");
  need(device.upload || !(device.allocate || device.create_stream),
       "upload and download, since it has memory or streams of its own");
}

}  // namespace

Entry open_library(const std::filesystem::path& path) {
  std::error_code error;
  // Without a slash, dlopen would search the system's folders for a library of that name.
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  require<DeviceError>(!error, "{}", error.message());
  // It would wait for ever on a pipe.
  require<DeviceError>(std::filesystem::is_regular_file(file, error), "it is not a regular file");
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) fail<DeviceError>("it cannot be opened as a shared library: {}", dlerror());
  void* const entry = dlsym(library, "plait_plugin_entry");
  require<DeviceError>(entry != nullptr, "it is a library, but no plug-in: it lacks plait_plugin_entry");
  return reinterpret_cast<Entry>(entry);
}

Tables negotiate(Entry entry) {
  const plait_plugin* const offered = entry(oldest_version, PLAIT_PLUGIN_VERSION);
  require<DeviceError>(offered != nullptr, "its plait_plugin_entry returned NULL");
  require<DeviceError>(offered->version >= oldest_version && offered->version <= PLAIT_PLUGIN_VERSION,
                       "it has ABI version {}, but this plait speaks version {}", offered->version,
                       PLAIT_PLUGIN_VERSION);
  const plait_plugin plugin = read_table(offered, offsetof(plait_plugin, device), "plait_plugin");
  require<DeviceError>(plugin.host_size <= sizeof(plait_plugin_host),
                       "it needs a newer plait: a host table of {} bytes, where this one has {}",
                       plugin.host_size, sizeof(plait_plugin_host));
  require<DeviceError>(plugin.initialise != nullptr, "it lacks the function initialise");
  Tables tables{plugin.initialise};
  if (plugin.device == nullptr) return tables;
  const plait_plugin_device device =
      read_table(plugin.device, offsetof(plait_plugin_device, allocate), "plait_plugin_device");
  check_functions(device);
  check_needs(device);
  tables.device = device;
  return tables;
}

}  // namespace plait::plugin
