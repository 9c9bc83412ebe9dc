// Kinds and started devices stand in lists that only grow, so looking one up takes no lock.
#include "device/registry.hpp"

#include <algorithm>
#include <charconv>
#include <mutex>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/thread_registry.hpp"
#include "device/host.hpp"

namespace plait {
namespace {

struct Started {
  size_t index;
  StartedDevice device;
  Started* older;
};

struct Entry {
  static constexpr int64_t untouched = -1;

  DeviceKind kind;
  Entry* older = nullptr;
  PerProcess<std::mutex> mutex;                 // held while the kind describes or starts its devices
  std::atomic<int64_t> touched_in = untouched;  // the fork generation that first called the kind
  std::atomic<Started*> started = nullptr;

  /// False if an ancestor of this process did so first, and the driver cannot follow a fork.
  bool touch() {
    int64_t first = untouched;
    const int64_t generation = fork_generation();
    return kind.fork_safe || touched_in.compare_exchange_strong(first, generation) || first == generation;
  }

  StartedDevice* find(size_t index) const {
    for (Started* item = started; item != nullptr; item = item->older) {
      if (item->index == index) return &item->device;
    }
    return nullptr;
  }
};

constinit std::atomic<Entry*> newest = nullptr;

[[gnu::constructor(102)]] void register_host() { register_kind(host_kind()); }

std::vector<Entry*> entries() {
  std::vector<Entry*> all;
  for (Entry* entry = newest; entry != nullptr; entry = entry->older) all.push_back(entry);
  std::reverse(all.begin(), all.end());
  return all;
}

std::string known_kinds(bool with_ids) {
  std::string text;
  for (const Entry* entry : entries()) {
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", entry->kind.name);
    if (with_ids) text += fmt::format(" ({})", entry->kind.type_id);
  }
  return text;
}

std::string device_name(const DeviceKind& kind, size_t index) {
  return index == 0 ? kind.name : fmt::format("{}:{}", kind.name, index);
}

std::pair<Entry*, size_t> parse(std::string_view device) {
  const std::string_view name = device.substr(0, device.find(':'));
  size_t index = 0;
  bool valid = true;
  if (name.size() < device.size()) {
    const char* const last = device.data() + device.size();
    const auto [end, error] = std::from_chars(device.data() + name.size() + 1, last, index);
    valid = error == std::errc() && end == last;
  }
  for (Entry* entry = newest; valid && entry != nullptr; entry = entry->older) {
    if (entry->kind.name == name) return {entry, index};
  }
  fail<DeviceError>("there is no device '{}'; the known ones are {}", device, known_kinds(false));
}

bool is_word(std::string_view name) {
  const auto is_letter = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  return !name.empty() && std::all_of(name.begin(), name.end(), is_letter);
}

void require_free(const DeviceKind& kind, const Entry* others) {
  require<DeviceError>(is_word(kind.name),
                       "a device cannot be called '{}': expected letters, digits and underscores", kind.name);
  for (const Entry* other = others; other != nullptr; other = other->older) {
    require<DeviceError>(other->kind.name != kind.name, "there is a device '{}' already", kind.name);
    require<DeviceError>(other->kind.type_id != kind.type_id,
                         "the device '{}' cannot have the type id {}, which belongs to '{}'", kind.name,
                         kind.type_id, other->kind.name);
  }
}

}  // namespace

void require_free(const DeviceKind& kind) { require_free(kind, newest); }

void register_kind(DeviceKind kind) {
  auto entry = std::make_unique<Entry>();
  entry->kind = std::move(kind);
  entry->older = newest;
  do {
    require_free(entry->kind, entry->older);
  } while (!newest.compare_exchange_strong(entry->older, entry.get()));
  std::ignore = entry.release();
}

const DeviceKind& find_kind(int32_t type_id) {
  for (const Entry* entry = newest; entry != nullptr; entry = entry->older) {
    if (entry->kind.type_id == type_id) return entry->kind;
  }
  fail<DeviceError>("there is no device with the type id {}; the known ones are {}", type_id,
                    known_kinds(true));
}

const DeviceKind& find_kind(std::string_view device) { return parse(device).first->kind; }

StartedDevice& use_device(std::string_view device) {
  const auto [entry, index] = parse(device);
  if (!entry->touch()) fail_after_fork(device);
  if (StartedDevice* started = entry->find(index)) return *started;

  const std::lock_guard lock(entry->mutex.get());
  if (StartedDevice* started = entry->find(index)) return *started;
  const DeviceKind& kind = entry->kind;
  auto* started = new Started{
      index,
      {device_name(kind, index), fmt::format("{}{}", kind.name, index), kind.fork_safe, kind.start(index)},
      entry->started};
  entry->started = started;
  return started->device;
}

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  for (Entry* entry : entries()) {
    if (!entry->touch()) continue;
    std::vector<std::string> descriptions;
    try {
      const std::lock_guard lock(entry->mutex.get());
      descriptions = entry->kind.describe();
    } catch (const DeviceError&) {
      // One broken driver must not hide the others. Using its device gives the cause.
      continue;
    }
    for (size_t i = 0; i < descriptions.size(); ++i) {
      devices.push_back({device_name(entry->kind, i), entry->kind.name, std::move(descriptions[i])});
    }
  }
  return devices;
}

std::map<std::string, MemoryUse> memory() {
  std::map<std::string, MemoryUse> uses{{std::string(host_name), host_memory()}};
  for (const Entry* entry : entries()) {
    for (const Started* item = entry->started; item != nullptr; item = item->older) {
      uses.emplace(item->device.name(), item->device.memory_use());
    }
  }
  return uses;
}

}  // namespace plait
