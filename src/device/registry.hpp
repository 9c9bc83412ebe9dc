// The kinds of device that the process knows. The registry only grows, and any thread may use it at any time.
#pragma once

#include <cstdint>
#include <functional>
#include <plait/runtime.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "device/started_device.hpp"

namespace plait {

/// Its devices are called `name`, `name:1`, `name:2` and so on; `name:0` is the first as well.
struct DeviceKind {
  std::string name;
  int32_t type_id = 0;  ///< any value; DLPack's, where it has one
  /// A forked child may go on using a driver that its parent started, with new streams.
  bool fork_safe = false;
  /// A description of each device, best first. Called only when somebody lists the devices.
  std::function<std::vector<std::string>()> describe;
  /// Called on a device's first use, by one thread at a time for the kind, until it once succeeds. Throws
  /// DeviceError, also for an index that no device has.
  std::function<std::unique_ptr<Driver>(size_t index)> start;
  /// Whether the libraries that it needs are there. It starts nothing, so a process may still fork. Optional.
  std::function<bool()> is_installed;
};

/// Throws DeviceError if the name or the type id is taken, or the name is not letters, digits and
/// underscores.
void register_kind(DeviceKind kind);

/// Throws as `register_kind` would at this moment.
void require_free(const DeviceKind& kind);

/// Throws a DeviceError that lists the known ones, if there is no such kind. The result lasts for ever.
const DeviceKind& find_kind(int32_t type_id);
/// The same by the name of a kind, or of one of its devices. It starts nothing.
const DeviceKind& find_kind(std::string_view device);

/// Starts the device if this is its first use. Throws DeviceError; after a failed start, a later call tries
/// again.
StartedDevice& use_device(std::string_view device);

/// The CPU comes first, and has no description here.
std::vector<Device> list_devices();

}  // namespace plait
