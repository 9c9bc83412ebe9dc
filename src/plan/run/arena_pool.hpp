// The arenas of one model on one device. Each run borrows one, so there are as many as there have been runs
// at once.
#pragma once

#include <vector>

#include "base/leaf_mutex.hpp"
#include "device/started_device.hpp"

namespace plait {

class ArenaPool {
 public:
  class Loan {
   public:
    /// Allocates only if no idle arena is large enough.
    Loan(ArenaPool& pool, size_t bytes);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    /// Off the CPU this is a handle, and may be no address.
    std::byte* data() const { return static_cast<std::byte*>(memory_.handle()); }
    /// Frees the arena instead of returning it to the pool.
    void discard() { memory_ = {}; }

   private:
    ArenaPool& pool_;
    DeviceMemory memory_;
  };

  /// Null is the CPU.
  explicit ArenaPool(StartedDevice* device = nullptr);

 private:
  StartedDevice& device_;
  LeafMutex mutex_;                 // guards what follows
  std::vector<DeviceMemory> idle_;  // has room for every arena, so that returning one cannot fail
  size_t count_ = 0;
};

}  // namespace plait
