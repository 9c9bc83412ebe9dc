#include "plan/run/arena_pool.hpp"

#include <mutex>

#include "plan/run/idle_memory.hpp"

namespace plait {

ArenaPool::~ArenaPool() { free_host_arenas(this); }

ArenaPool::Loan::Loan(ArenaPool& pool, size_t bytes) : pool_(pool) {
  if (pool.device_ == nullptr) {
    host_memory_ = take_host_arena(bytes);
    return;
  }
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
  memory_ = {};
  memory_ = pool.device_->allocate(bytes);
}

ArenaPool::Loan::~Loan() {
  if (pool_.device_ == nullptr) {
    return_host_arena(std::move(host_memory_), &pool_);
    return;
  }
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(memory_));
}

}  // namespace plait
