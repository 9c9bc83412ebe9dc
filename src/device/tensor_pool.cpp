#include "device/tensor_pool.hpp"

#include <bit>
#include <mutex>

#include "base/rounding.hpp"

namespace plait {

struct TensorPool::Lent final : DeviceElements {
  ~Lent() {
    try {
      if (const auto alive = may_recycle ? pool.lock() : nullptr)
        alive->give_back({std::move(memory), stream});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block is freed instead
    }
  }

  DeviceMemory memory;
  std::weak_ptr<TensorPool> pool;
};

Tensor TensorPool::take(const TensorView& like, std::optional<void*> stream, bool may_recycle) {
  // Four sizes to each doubling, so that a cache that grows by a token mostly fits the last one's block.
  const size_t bytes = std::max<size_t>(like.bytes(), 1024);
  const auto lent = std::make_shared<Lent>();
  lent->memory = find_or_allocate(round_up(bytes, std::bit_floor(bytes) / 4), stream);
  lent->device = device_.name(), lent->handle = lent->memory.handle();
  lent->stream = stream, lent->pool = weak_from_this();
  // That of cudaStreamPerThread stands for another stream in each thread.
  lent->may_recycle = may_recycle && stream != reinterpret_cast<void*>(2);
  return tensor_of(like.type, like.shape, lent);
}

DeviceMemory TensorPool::find_or_allocate(size_t bytes, std::optional<void*> stream) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(
        idle_, [&](const Block& block) { return block.memory.size() == bytes && block.stream == stream; });
    if (found != idle_.end()) {
      DeviceMemory memory = std::move(found->memory);
      idle_.erase(found);
      return memory;
    }
  }
  try {
    return device_.allocate(bytes);
  } catch (const DeviceError&) {
    std::deque<Block> freed;  // after the lock is released
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) throw;
    freed.swap(idle_);
  }
  return device_.allocate(bytes);
}

void TensorPool::give_back(Block block) {
  Block oldest;  // freed after the lock is released
  const std::lock_guard lock(mutex_);
  idle_.push_front(std::move(block));
  if (idle_.size() <= most_idle_) return;
  oldest = std::move(idle_.back());
  idle_.pop_back();
}

}  // namespace plait
