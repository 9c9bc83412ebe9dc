// Gives buffers offsets in one arena, so that two overlap only if their lifetimes do not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace plait {

struct Allocation {
  int64_t bytes = 0;
  size_t first = 0, last = 0;  ///< the times of its first and last use, both included
  int64_t offset = 0;          ///< the result
};

/// Takes them in order of `first`. Returns the size of the arena.
int64_t plan_memory(std::span<Allocation> allocations);

}  // namespace plait
