// Keeps the blocks of large outputs for later ones. A decoder's cache comes back a little longer from every
// run, and malloc then maps fresh pages each time, whose faults cost ten times what filling them does.
// Unless a thread is sweeping them, no more is kept than such outputs occupy at present, so the last one to
// be freed takes the rest with it.
#pragma once

#include <cstddef>

namespace plait {

/// While it lives, the large Memory that this thread allocates is recycled.
class ScopedRecycling {
 public:
  ScopedRecycling();
  ~ScopedRecycling();
  ScopedRecycling(const ScopedRecycling&) = delete;
  ScopedRecycling& operator=(const ScopedRecycling&) = delete;

 private:
  bool outer_;
};

/// Null outside such a scope, for a small size, and if there is no memory.
void* take_recyclable(size_t bytes);
/// `bytes` is what the block was taken for.
void recycle(void* block, size_t bytes);

/// From now on, more may be kept, because a thread of this process will call `sweep_spare_outputs`.
void keep_spare_outputs();
/// Frees the surplus that has been spare for so many calls. With 0, it frees all of it, and ends the keeping.
void sweep_spare_outputs(unsigned calls);

}  // namespace plait
