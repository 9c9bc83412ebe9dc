// A directed acyclic graph whose neighbouring vertices merge, unless that would make a cycle.
#pragma once

#include <cstddef>
#include <vector>

namespace plait {

class Grouping {
 public:
  /// Each vertex starts as a group of its own.
  explicit Grouping(size_t vertices);
  /// `from` is the lower number. All edges come before any merge.
  void connect(size_t from, size_t to) { successors_[from].push_back(to); }

  /// The vertex that stands for this one's group.
  size_t group_of(size_t vertex);
  /// Merges the groups at the ends of an edge. False if they are one already, or a path through a third joins
  /// them.
  bool merge(size_t from, size_t to);

  /// The groups, each before its successors.
  std::vector<size_t> in_order() const;
  const std::vector<size_t>& successors(size_t group);

 private:
  bool mark_descendants(size_t from, size_t to, std::vector<size_t>& marked);

  std::vector<size_t> parents_;
  std::vector<std::vector<size_t>> successors_;  // by group; they may have merged since
  std::vector<size_t> order_;                    // the groups in topological order, with gaps
  std::vector<size_t> positions_;                // of each group in order_
  std::vector<bool> is_marked_;
};

}  // namespace plait
