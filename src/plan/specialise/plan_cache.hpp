// The plans that a segment used last. It is only a memo: a miss costs one specialisation.
#pragma once

#include <memory>
#include <vector>

#include "base/leaf_mutex.hpp"
#include "plan/specialise/plan.hpp"

namespace plait {

class PlanCache {
 public:
  /// Enough for the batch sizes and common lengths of a service, at some tens of kilobytes each.
  static constexpr size_t capacity = 32;

  /// Null on a miss. Does not allocate.
  std::shared_ptr<const Plan> find(std::span<const Tensor> inputs, const std::vector<bool>& by_value,
                                   unsigned threads);
  void insert(std::shared_ptr<const Plan> plan);

 private:
  LeafMutex mutex_;                                 // guards plans_
  std::vector<std::shared_ptr<const Plan>> plans_;  // the most recently used first
};

}  // namespace plait
