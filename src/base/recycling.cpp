#include "base/recycling.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fork.hpp"
#include "base/leaf_mutex.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

/// Malloc reuses smaller blocks well enough.
constexpr size_t least_bytes = size_t{64} << 10;
/// The keys and values of 128 layers.
constexpr size_t most_blocks = 256;
constexpr size_t most_surplus = size_t{256} << 20;

struct Spare {
  void* block;
  size_t capacity;
  unsigned sweeps = 0;
};

thread_local bool is_recycling = false;

LeafMutex spares_mutex;     // guards what follows
Spare spares[most_blocks];  // oldest first
size_t spare_count = 0, spare_bytes = 0, live_bytes = 0;
std::optional<unsigned> keeping_generation;  // a forked child has no sweeper

/// Four capacities to each doubling. Pages that go untouched cost nothing.
size_t capacity_for(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

void* remove_spare(size_t index) {
  const Spare spare = spares[index];
  std::copy(spares + index + 1, spares + spare_count, spares + index);
  --spare_count;
  spare_bytes -= spare.capacity;
  return spare.block;
}

}  // namespace

ScopedRecycling::ScopedRecycling() : outer_(std::exchange(is_recycling, true)) {}
ScopedRecycling::~ScopedRecycling() { is_recycling = outer_; }

void* take_recyclable(size_t bytes) {
  if (!is_recycling || bytes < least_bytes || bytes > SIZE_MAX / 4) return nullptr;
  const size_t capacity = capacity_for(bytes);
  const std::lock_guard lock(spares_mutex);
  void* block = nullptr;
  for (size_t index = spare_count; block == nullptr && index-- > 0;) {
    if (spares[index].capacity == capacity) block = remove_spare(index);
  }
  if (block == nullptr && posix_memalign(&block, memory_alignment, capacity) != 0) return nullptr;
  live_bytes += capacity;
  return block;
}

void recycle(void* block, size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  const std::lock_guard lock(spares_mutex);
  if (spare_count == most_blocks) std::free(remove_spare(0));
  spares[spare_count++] = {block, capacity};
  spare_bytes += capacity;
  live_bytes -= capacity;
  const size_t surplus = keeping_generation == fork_generation() ? most_surplus : 0;
  while (spare_bytes > live_bytes + surplus) std::free(remove_spare(0));
}

void keep_spare_outputs() {
  const std::lock_guard lock(spares_mutex);
  keeping_generation = fork_generation();
}

void sweep_spare_outputs(unsigned calls) {
  const std::lock_guard lock(spares_mutex);
  if (calls == 0) keeping_generation.reset();
  for (size_t index = 0; index < spare_count; ++index) ++spares[index].sweeps;
  while (spare_bytes > live_bytes && spares[0].sweeps > calls) std::free(remove_spare(0));
}

}  // namespace plait
