// Whether there is memory for another large block. Linux may promise memory that it lacks, or that a
// container may not have, and then kills the process that goes on to use it.
#pragma once

#include <cstddef>

namespace plait {

/// Throws LimitError unless the machine, and any cgroup with a limit, has room for so many more bytes.
void require_memory_room(size_t bytes);

/// Reads the cgroup's files under this folder from now on, for tests. The text must stay where it is.
void read_memory_limits_under(const char* root);

}  // namespace plait
