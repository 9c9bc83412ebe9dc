// A work-stealing queue of the indices of one parallel loop at a time. Queues belong to the pool and outlive
// the teams that use them, so a worker that is late for a loop finds nothing to claim, and nobody waits for
// it. A worker reads the loop's body only while it holds a claim, which keeps that loop from ending.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/function_ref.hpp"

namespace plait {

class WorkQueue {
 public:
  using Body = FunctionRef<void(int64_t index, unsigned member)>;

  explicit WorkQueue(unsigned size) : shares_(size) {}
  unsigned size() const { return shares_.size(); }

  /// Starts a loop over `count` indices from `first`, and gives a contiguous share of them to each of
  /// the first members, at most `most_members` and `count`. The previous loop must have finished.
  void post(int64_t first, uint32_t count, unsigned most_members, const Body& body);
  /// How many take part in the present loop.
  unsigned members() const { return members_.load(std::memory_order_relaxed); }
  /// Changes with each post.
  uint32_t loop_number() const { return loop_number_.load(std::memory_order_acquire); }

  /// Runs the member's own share in order, then steals from the ends of the others'. Asks `proceed` after
  /// each index. Returns when that says no, or nothing is left to claim.
  void work(unsigned member, FunctionRef<bool()> proceed);
  /// Gives up the indices that nobody has claimed.
  void drop_unclaimed();
  bool finished() const { return unfinished_.load(std::memory_order_acquire) == 0; }

 private:
  /// A range of indices in one word, so that one exchange claims from either end.
  class alignas(128) Share {
   public:
    void assign(uint32_t begin, uint32_t end);
    std::optional<uint32_t> claim(bool from_front);
    /// Returns how many it held.
    uint32_t clear();

   private:
    std::atomic<uint64_t> range_ = 0;
  };

  // Groups that different threads write lie two cache lines apart, as x86 fetches lines in pairs.
  std::vector<Share> shares_;
  alignas(128) std::atomic<uint32_t> loop_number_ = 0;
  std::atomic<unsigned> members_ = 0;
  int64_t first_ = 0;
  std::optional<Body> body_;
  alignas(128) std::atomic<uint32_t> unfinished_ = 0;
  /// The loop's number, and in the lower half, how many shares have yet to be found empty. Thieves that have
  /// emptied their neighbours' go on from here together, so that none has to look at every share.
  alignas(128) std::atomic<uint64_t> unemptied_ = 0;
};

}  // namespace plait
