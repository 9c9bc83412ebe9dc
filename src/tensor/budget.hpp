// How `memory_limit` sees the tensors of a run, wherever they are made: by shape arithmetic, between
// segments, or in the iterations of a Loop.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace plait {

/// While it lives, the tensors that this thread makes count against `limit` until they are freed. 0 is no
/// limit, even inside another budget.
class Budget {
 public:
  explicit Budget(size_t limit);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  /// Throws LimitError unless the thread's budget, if it has one, has room for so many more bytes.
  static void require_room(size_t bytes);

  /// Bytes taken from the thread's budget. It may outlive that, and die on any thread.
  class Charge {
   public:
    Charge() = default;
    ~Charge();
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;

    /// Once at most. Throws as `require_room` does.
    void take(size_t bytes);

   private:
    std::shared_ptr<std::atomic<size_t>> held_;
    size_t bytes_ = 0;
  };

 private:
  size_t limit_;
  std::shared_ptr<std::atomic<size_t>> held_;  // null without a limit
  const Budget* outer_;
};

}  // namespace plait
