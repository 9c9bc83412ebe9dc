#include "base/memory_room.hpp"

#include <sys/sysinfo.h>

#include <atomic>
#include <chrono>

#include "base/cgroup.hpp"
#include "base/error.hpp"
#include "base/thread_registry.hpp"

namespace plait {
namespace {

using std::chrono::steady_clock;

constexpr size_t least_checked = size_t{1} << 20;
/// Reading a cgroup takes as long as touching a megabyte, so a reading serves this long, or until it would
/// refuse.
constexpr std::chrono::seconds lifetime_of_reading{1};

constinit std::atomic<const char*> cgroup_root = "";
constinit std::atomic<steady_clock::duration> stale_from{};
// The most that plait's blocks may total: by the machine, and by what other users leave of the cgroup's
// limit.
constinit std::atomic<size_t> machine_bytes = 0, container_bytes = 0;

void take_reading() {
  struct sysinfo machine {};
  const bool is_known = sysinfo(&machine) == 0;
  machine_bytes = is_known ? (machine.totalram + machine.totalswap) * machine.mem_unit : SIZE_MAX;
  const auto allowance = cgroup_memory(machine.totalswap * machine.mem_unit, cgroup_root.load());
  // The cgroup knows nothing of blocks that are yet to be touched, so those are held against the limit
  // itself.
  container_bytes = allowance ? std::min(allowance->limit, allowance->room + host_memory().live) : SIZE_MAX;
  stale_from = steady_clock::now().time_since_epoch() + lifetime_of_reading;
}

}  // namespace

void require_memory_room(size_t bytes) {
  if (bytes < least_checked) return;
  const size_t held = host_memory().live;
  const auto fits = [&](size_t total) { return bytes <= total && held <= total - bytes; };
  if (steady_clock::now().time_since_epoch() >= stale_from.load() || !fits(container_bytes)) take_reading();
  const size_t machine = machine_bytes, container = container_bytes;
  require<LimitError>(fits(machine),
                      "cannot allocate {} bytes beside the {} in use: out of memory, as the machine has {}",
                      bytes, held, machine);
  require<LimitError>(
      fits(container),
      "cannot allocate {} bytes beside the {} in use: out of memory, as the container's limit leaves {}",
      bytes, held, container);
}

void read_memory_limits_under(const char* root) {
  cgroup_root = root;
  take_reading();
}

}  // namespace plait
