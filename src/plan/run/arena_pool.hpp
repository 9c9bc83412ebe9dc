// The arenas of one model on one device. Each run borrows one. Those of the host are shared with all other
// models, and a device has as many as there have been runs at once.
#pragma once

#include <vector>

#include "base/leaf_mutex.hpp"
#include "base/memory.hpp"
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
    std::byte* data() const {
      return pool_.device_ != nullptr ? static_cast<std::byte*>(memory_.handle()) : host_memory_.data();
    }
    /// Frees a device's arena instead of returning it to the pool.
    void discard() { memory_ = {}; }

   private:
    ArenaPool& pool_;
    DeviceMemory memory_;
    Memory host_memory_;
  };

  /// Null is the CPU.
  explicit ArenaPool(StartedDevice* device = nullptr) : device_(device) {}
  ~ArenaPool();

 private:
  StartedDevice* device_;
  LeafMutex mutex_;                 // guards what follows
  std::vector<DeviceMemory> idle_;  // has room for every arena, so that returning one cannot fail
  size_t count_ = 0;
};

}  // namespace plait
