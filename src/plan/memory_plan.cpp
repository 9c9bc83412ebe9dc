#include "plan/memory_plan.hpp"

#include <algorithm>
#include <queue>
#include <vector>

#include "base/checked.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

/// The gaps below the arena's top, by offset.
class FreeList {
 public:
  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->bytes >= bytes && (best == gaps_.end() || gap->bytes < best->bytes)) best = gap;
    }
    if (best == gaps_.end()) return grow(bytes);
    const int64_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(best);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    auto next =
        std::partition_point(gaps_.begin(), gaps_.end(), [&](Gap gap) { return gap.offset < offset; });
    if (next != gaps_.end() && next->offset == offset + bytes) {
      bytes += next->bytes;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && next[-1].end() == offset) {
      next[-1].bytes += bytes;
    } else {
      gaps_.insert(next, {offset, bytes});
    }
  }

  int64_t top() const { return top_; }

 private:
  struct Gap {
    int64_t offset, bytes;
    int64_t end() const { return offset + bytes; }
  };

  int64_t grow(int64_t bytes) {
    int64_t offset = top_;
    if (!gaps_.empty() && gaps_.back().end() == top_) {
      offset = gaps_.back().offset;
      gaps_.pop_back();
    }
    top_ = checked_add(offset, bytes);
    return offset;
  }

  std::vector<Gap> gaps_;
  int64_t top_ = 0;
};

int64_t padded(const Allocation& allocation) {
  constexpr auto alignment = static_cast<int64_t>(memory_alignment);
  return checked_add(std::max<int64_t>(allocation.bytes, 1), alignment - 1) / alignment * alignment;
}

}  // namespace

int64_t plan_memory(std::span<Allocation> allocations) {
  const auto ends_later = [](const Allocation* a, const Allocation* b) { return a->last > b->last; };
  std::priority_queue<Allocation*, std::vector<Allocation*>, decltype(ends_later)> live(ends_later);
  FreeList free;
  for (Allocation& allocation : allocations) {
    for (; !live.empty() && live.top()->last < allocation.first; live.pop()) {
      free.give_back(live.top()->offset, padded(*live.top()));
    }
    allocation.offset = free.take(padded(allocation));
    live.push(&allocation);
  }
  return free.top();
}

}  // namespace plait
