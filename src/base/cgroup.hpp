// The limits that a container puts on the process, in cgroup hierarchies of version 1 and 2. `root` is put
// before each path under /proc and /sys.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace plait {

/// The tightest CPU quota, in cores, of the process's cgroup and its ancestors.
std::optional<double> cgroup_quota(const std::string& root = "");

struct MemoryAllowance {
  size_t limit = 0;  ///< with the swap that the group may use
  size_t room = 0;   ///< what is left of it, if the cache of files gave way
};

/// The tightest of the same groups. `machine_swap` is all the swap that there is.
std::optional<MemoryAllowance> cgroup_memory(size_t machine_swap, const std::string& root = "");

}  // namespace plait
