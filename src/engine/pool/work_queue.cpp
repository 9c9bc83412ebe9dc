#include "engine/pool/work_queue.hpp"

#include <algorithm>

namespace plait {
namespace {

/// With no more members than these and the thief, the shared search is never needed.
constexpr unsigned neighbours = 3;

uint32_t begin_of(uint64_t range) { return static_cast<uint32_t>(range); }
uint32_t end_of(uint64_t range) { return static_cast<uint32_t>(range >> 32); }
uint64_t range_of(uint32_t begin, uint32_t end) { return uint64_t{end} << 32 | begin; }

}  // namespace

void WorkQueue::Share::assign(uint32_t begin, uint32_t end) {
  range_.store(range_of(begin, end), std::memory_order_release);
}

std::optional<uint32_t> WorkQueue::Share::claim(bool from_front) {
  uint64_t range = range_.load(std::memory_order_relaxed);
  while (begin_of(range) != end_of(range)) {
    const uint32_t begin = begin_of(range), end = end_of(range);
    const uint64_t rest = from_front ? range_of(begin + 1, end) : range_of(begin, end - 1);
    if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return from_front ? begin : end - 1;
    }
  }
  return std::nullopt;
}

uint32_t WorkQueue::Share::clear() {
  const uint64_t range = range_.exchange(0, std::memory_order_relaxed);
  return end_of(range) - begin_of(range);
}

void WorkQueue::post(int64_t first, uint32_t count, unsigned most_members, const Body& body) {
  const unsigned members = std::min({size(), most_members, count});
  const uint32_t number = loop_number_.load(std::memory_order_relaxed) + 1;
  first_ = first;
  body_ = body;
  members_.store(members, std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  // Rounding up gives the odd indices to the caller, who starts first.
  const auto border = [&](uint64_t member) { return (member * count + members - 1) / members; };
  for (unsigned member = 0; member < members; ++member)
    shares_[member].assign(border(member), border(member + 1));
  if (members > neighbours + 1) unemptied_.store(range_of(members, number), std::memory_order_release);
  loop_number_.store(number, std::memory_order_release);
}

void WorkQueue::work(unsigned member, FunctionRef<bool()> proceed) {
  // One report for all of a member's indices, made even if `proceed` throws.
  struct Tally {
    std::atomic<uint32_t>& unfinished;
    uint32_t done = 0;
    ~Tally() {
      if (done > 0) unfinished.fetch_sub(done, std::memory_order_release);
    }
  } tally{unfinished_};
  const auto empties = [&](unsigned owner) {
    while (const std::optional<uint32_t> index = shares_[owner].claim(owner == member)) {
      ++tally.done;
      (*body_)(first_ + *index, member);
      if (!proceed()) return false;
    }
    return true;
  };
  const unsigned count = members();
  if (member >= count) return;
  for (unsigned offset = 0; offset < std::min(count, neighbours + 1); ++offset) {
    if (!empties((member + offset) % count)) return;
  }
  if (count <= neighbours + 1) return;
  // From the last down, since those members are the likeliest to be absent. A late worker's exchange fails,
  // as the loop's number has changed.
  for (uint64_t left = unemptied_.load(std::memory_order_acquire); begin_of(left) > 0;) {
    if (!empties(begin_of(left) - 1)) return;
    if (unemptied_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) --left;
  }
}

void WorkQueue::drop_unclaimed() {
  for (Share& share : shares_) unfinished_.fetch_sub(share.clear(), std::memory_order_relaxed);
}

}  // namespace plait
