#include "engine/pool/cpu_limits.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "base/cgroup.hpp"
#include "base/error.hpp"

namespace plait {
namespace {

// Room for the 8192 cores that a kernel can be built for; a smaller buffer than the kernel's is refused.
using Affinity = std::array<cpu_set_t, 8>;

// All clear if it cannot be read.
Affinity affinity_of(pid_t thread) {
  Affinity mask{};
  sched_getaffinity(thread, sizeof mask, mask.data());
  return mask;
}

unsigned count_cores(const Affinity& mask) { return CPU_COUNT_S(sizeof mask, mask.data()); }

}  // namespace

unsigned affinity_cores() { return std::clamp(count_cores(affinity_of(getpid())), 1U, max_pool_size); }

unsigned usable_cores(const std::string& root) {
  const double cores = affinity_cores();
  return std::max(1U, static_cast<unsigned>(std::min(cores, cgroup_quota(root).value_or(cores))));
}

unsigned default_pool_size(const std::string& root) {
  if (const char* setting = std::getenv("PLAIT_THREADS"); setting != nullptr && *setting != '\0') {
    const std::string_view text = setting;
    unsigned threads = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), threads);
    require<InputError>(parsed.ec == std::errc() && parsed.ptr == text.end() && threads <= max_pool_size,
                        "PLAIT_THREADS is '{}': expected a whole number up to {}, or 0 for the default", text,
                        max_pool_size);
    if (threads > 0) return threads;
  }
  return usable_cores(root);
}

void adopt_process_affinity() {
  const Affinity process = affinity_of(getpid());
  if (!CPU_EQUAL_S(sizeof process, process.data(), affinity_of(0).data())) {
    sched_setaffinity(0, sizeof process, process.data());
  }
}

}  // namespace plait
