// The memory of a model's outputs that stay on its device. A driver's own allocations are slow, and freeing
// one waits for the whole device.
#pragma once

#include <deque>

#include "base/leaf_mutex.hpp"
#include "device/tensors.hpp"
#include "tensor/view.hpp"

namespace plait {

/// Safe from any thread. A tensor may outlive it.
class TensorPool : public std::enable_shared_from_this<TensorPool> {
 public:
  TensorPool(StartedDevice& device, size_t most_idle) : device_(device), most_idle_(most_idle) {}

  /// For a run that follows `stream`: see DeviceElements.
  Tensor take(const TensorView& like, std::optional<void*> stream, bool may_recycle);

 private:
  struct Block {
    DeviceMemory memory;
    std::optional<void*> stream;
  };
  struct Lent;

  DeviceMemory find_or_allocate(size_t bytes, std::optional<void*> stream);
  void give_back(Block block);

  StartedDevice& device_;
  const size_t most_idle_;
  LeafMutex mutex_;         // guards what follows
  std::deque<Block> idle_;  // the latest first
};

}  // namespace plait
