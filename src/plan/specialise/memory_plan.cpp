#include "plan/specialise/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <queue>
#include <set>
#include <vector>

#include "base/checked.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

/// The gaps below the arena's top.
class FreeList {
 public:
  /// From the smallest gap that is large enough.
  int64_t take(int64_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end()) return grow(bytes);
    const auto [room, offset] = *best;
    remove(by_offset_.find(offset));
    if (room > bytes) add(offset + bytes, room - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += remove(next);
    const int64_t joined = remove_gap_before(offset);
    add(offset - joined, bytes + joined);
  }

  int64_t top() const { return top_; }

 private:
  using Gaps = std::pmr::map<int64_t, int64_t>;

  void add(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  /// Returns its size.
  int64_t remove(Gaps::iterator gap) {
    const auto [offset, bytes] = *gap;
    by_size_.erase({bytes, offset});
    by_offset_.erase(gap);
    return bytes;
  }

  /// Returns 0 if none ends there.
  int64_t remove_gap_before(int64_t end) {
    const auto next = by_offset_.lower_bound(end);
    if (next == by_offset_.begin()) return 0;
    const auto gap = std::prev(next);
    return gap->first + gap->second == end ? remove(gap) : 0;
  }

  int64_t grow(int64_t bytes) {
    const int64_t offset = top_ - remove_gap_before(top_);
    top_ = checked_add(offset, bytes);
    return offset;
  }

  // Every new shape plans its arena, so the trees' nodes spare it a call of malloc each.
  std::pmr::monotonic_buffer_resource nodes_;
  Gaps by_offset_{&nodes_};
  std::pmr::set<std::pair<int64_t, int64_t>> by_size_{&nodes_};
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
