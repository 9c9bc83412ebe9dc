#include "plan/arena_pool.hpp"

#include <mutex>

namespace plait {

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
  if (memory_.size() >= bytes) return;
  // An arena that has grown once will grow again, as under a decoder. Pages that go untouched cost nothing.
  const size_t headroom = memory_.size() > 0 ? bytes / 2 : 0;
  memory_ = {};
  memory_ = Memory::lasting(bytes + headroom);
}

ArenaPool::Loan::~Loan() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(memory_));
}

}  // namespace plait
