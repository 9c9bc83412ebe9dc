#include "plan/run/arena_pool.hpp"

#include <mutex>

#include "device/host.hpp"

namespace plait {

ArenaPool::ArenaPool(StartedDevice* device) : device_(device != nullptr ? *device : use_device(host_name)) {}

ArenaPool::Loan::Loan(ArenaPool& pool, size_t bytes) : pool_(pool) {
  {
    const std::lock_guard lock(pool.mutex_);
    if (pool.idle_.empty()) {
      pool.idle_.reserve(++pool.count_);
    } else {
      memory_ = std::move(pool.idle_.back());
      pool.idle_.pop_back();
    }
  }
  if (memory_.handle() != nullptr && memory_.size() >= bytes) return;
  // An arena that has grown once will grow again, as under a decoder. Host pages that go untouched cost
  // nothing.
  const size_t headroom = memory_.size() > 0 && pool.device_.attributes().host_addressable ? bytes / 2 : 0;
  memory_ = {};
  memory_ = pool.device_.allocate(bytes + headroom);
}

ArenaPool::Loan::~Loan() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(memory_));
}

}  // namespace plait
