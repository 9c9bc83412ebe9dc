// A path between two groups can only pass those that stand between them in topological order. Keeping that
// order therefore keeps each search, and each repair of the order, short.
#include "plan/placement/grouping.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace plait {
namespace {

constexpr size_t gap = SIZE_MAX;

}  // namespace

Grouping::Grouping(size_t vertices) : parents_(vertices), successors_(vertices), is_marked_(vertices) {
  std::iota(parents_.begin(), parents_.end(), 0);
  order_ = positions_ = parents_;
}

size_t Grouping::group_of(size_t vertex) {
  while (parents_[vertex] != vertex) vertex = parents_[vertex] = parents_[parents_[vertex]];
  return vertex;
}

const std::vector<size_t>& Grouping::successors(size_t group) {
  std::vector<size_t>& list = successors_[group];
  for (size_t& successor : list) successor = group_of(successor);
  std::erase(list, group);
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
  return list;
}

/// Those that stand before `to`. Returns false if one of them leads to it.
bool Grouping::mark_descendants(size_t from, size_t to, std::vector<size_t>& marked) {
  for (size_t next = 0, group = from;; group = marked[next++]) {
    for (const size_t successor : successors(group)) {
      if (successor == to && group != from) return false;
      if (is_marked_[successor] || positions_[successor] >= positions_[to]) continue;
      is_marked_[successor] = true;
      marked.push_back(successor);
    }
    if (next == marked.size()) return true;
  }
}

bool Grouping::merge(size_t from, size_t to) {
  from = group_of(from);
  to = group_of(to);
  if (from == to) return false;
  std::vector<size_t> marked;
  const bool acyclic = mark_descendants(from, to, marked);
  if (acyclic) {
    // The merged group takes the place of `to`, and the descendants of `from` move behind it.
    order_[positions_[from]] = gap;
    if (!marked.empty()) {
      const auto first = order_.begin() + static_cast<ptrdiff_t>(positions_[from]);
      const auto last = order_.begin() + static_cast<ptrdiff_t>(positions_[to]) + 1;
      std::stable_partition(first, last, [&](size_t group) { return group == gap || !is_marked_[group]; });
      for (auto group = first; group != last; ++group) {
        if (*group != gap) positions_[*group] = group - order_.begin();
      }
    }
    parents_[from] = to;
    const std::vector<size_t> inherited = std::move(successors_[from]);
    successors_[to].insert(successors_[to].end(), inherited.begin(), inherited.end());
  }
  for (const size_t group : marked) is_marked_[group] = false;
  return acyclic;
}

std::vector<size_t> Grouping::in_order() const {
  std::vector<size_t> groups = order_;
  std::erase(groups, gap);
  return groups;
}

}  // namespace plait
