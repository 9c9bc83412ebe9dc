// Providers and devices. There is one of each, the CPU, so its descriptions hold nothing.
#include <algorithm>

#include "memory.hpp"
#include "pairs.hpp"
#include "session.hpp"
#include "status.hpp"

namespace plait::ort {
namespace {

constexpr HardwareDevice processor;
constexpr ProviderDevice cpu_device;
constexpr const ProviderDevice* all_devices[] = {&cpu_device};
constexpr const char* all_providers[] = {cpu_provider};
const Pairs no_pairs;  // NOLINT(bugprone-throwing-static-initialization): being empty, it allocates nothing

template <class T>
void fill_with(const T& each, const T** places, size_t count, size_t needed) {
  expect(count == needed, "the array has room for {}, but there are {}", count, needed);
  std::ranges::fill(array_of(places, count, "results"), &each);
}

}  // namespace

void GetAvailableProviders(char**& names, int& count) {
  names = const_cast<char**>(all_providers);
  count = std::size(all_providers);
}

void GetEpDevices(const Env& /*env*/, const ProviderDevice* const*& devices, size_t& count) {
  devices = all_devices;
  count = std::size(all_devices);
}

void GetNumHardwareDevices(const Env& /*env*/, size_t& count) { count = 1; }

void GetHardwareDevices(const Env& /*env*/, const HardwareDevice** devices, size_t count) {
  fill_with(processor, devices, std::min<size_t>(count, 1), 1);
}

const char* HardwareDevice_Vendor(const HardwareDevice* /*device*/) { return ""; }
const Pairs* HardwareDevice_Metadata(const HardwareDevice* /*device*/) { return &no_pairs; }
const char* EpDevice_EpName(const ProviderDevice* /*device*/) { return cpu_provider; }
const char* EpDevice_EpVendor(const ProviderDevice* /*device*/) { return "plait"; }
const Pairs* EpDevice_EpMetadata(const ProviderDevice* /*device*/) { return &no_pairs; }
const Pairs* EpDevice_EpOptions(const ProviderDevice* /*device*/) { return &no_pairs; }
const HardwareDevice* EpDevice_Device(const ProviderDevice* /*device*/) { return &processor; }

void SessionGetMemoryInfoForInputs(const Session& session, const MemoryInfo** memory, size_t count) {
  fill_with(host_memory(), memory, count, session.model.inputs().size());
}

void SessionGetMemoryInfoForOutputs(const Session& session, const MemoryInfo** memory, size_t count) {
  fill_with(host_memory(), memory, count, session.model.outputs().size());
}

void SessionGetEpDeviceForInputs(const Session& session, const ProviderDevice** devices, size_t count) {
  fill_with(cpu_device, devices, count, session.model.inputs().size());
}

void SessionGetEpDeviceForOutputs(const Session& session, const ProviderDevice** devices, size_t count) {
  fill_with(cpu_device, devices, count, session.model.outputs().size());
}

}  // namespace plait::ort
