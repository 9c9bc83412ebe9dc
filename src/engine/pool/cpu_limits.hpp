// How many cores the process may keep busy.
#pragma once

#include <string>

namespace plait {

/// Far above any machine's cores, and low enough that a mistaken count cannot exhaust the system.
inline constexpr unsigned max_pool_size = 1024;

/// In the affinity mask of the process's main thread.
unsigned affinity_cores();

/// The smaller of the affinity mask and the cgroup's quota. A quota is rounded down, as a pool that outruns
/// it is frozen for the rest of each period. `root` is put before each path under /proc and /sys.
unsigned usable_cores(const std::string& root = "");

/// PLAIT_THREADS if it is set, or else the usable cores. Throws InputError for a bad setting.
unsigned default_pool_size(const std::string& root = "");

/// Gives the calling thread the affinity mask of the process's main thread.
void adopt_process_affinity();

}  // namespace plait
