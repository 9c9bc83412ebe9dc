#include <plait/runtime.hpp>

#include "api/plugins.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/gpu/cuda/kind.hpp"
#include "backends/gpu/opencl/kind.hpp"
#include "base/error.hpp"
#include "device/registry.hpp"
#include "engine/pool/team.hpp"

namespace plait {
namespace {

// After the CPU, and before any plug-in.
[[gnu::constructor(103)]] void register_gpus() {
  register_kind(gpu::cuda::device_kind());
  register_kind(gpu::opencl::device_kind());
}

}  // namespace

std::vector<Device> devices() {
  detail::load_environment_plugins();
  std::vector<Device> known = list_devices();
  const unsigned threads = pool_size();
  known[0].description =
      fmt::format("{}, {} thread{}", cpu::chosen_machine().simd->name, threads, threads == 1 ? "" : "s");
  return known;
}

bool is_installed(std::string_view device) {
  detail::load_environment_plugins();
  const DeviceKind& kind = find_kind(device);
  return !kind.is_installed || kind.is_installed();
}

void set_threads(unsigned threads) { set_pool_size(threads); }

std::string_view version() { return PLAIT_VERSION; }

}  // namespace plait
