// The arenas of one model. Each run borrows one, so there are as many as there have been runs at once.
#pragma once

#include <vector>

#include "base/leaf_mutex.hpp"
#include "base/memory.hpp"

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

    std::byte* data() const { return memory_.data(); }

   private:
    ArenaPool& pool_;
    Memory memory_;
  };

 private:
  LeafMutex mutex_;           // guards both
  std::vector<Memory> idle_;  // has room for every arena, so that returning one cannot fail
  size_t count_ = 0;
};

}  // namespace plait
