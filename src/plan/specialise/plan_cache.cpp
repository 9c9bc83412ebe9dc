#include "plan/specialise/plan_cache.hpp"

#include <algorithm>
#include <mutex>

namespace plait {

std::shared_ptr<const Plan> PlanCache::find(std::span<const Tensor> inputs, const std::vector<bool>& by_value,
                                            unsigned threads) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const auto& plan) {
    return plan->threads == threads && plan->signature.matches(inputs, by_value);
  });
  if (found == plans_.end()) return nullptr;
  std::rotate(plans_.begin(), found, found + 1);
  return plans_.front();
}

void PlanCache::insert(std::shared_ptr<const Plan> plan) {
  std::shared_ptr<const Plan> evicted;  // destroyed after the lock is released
  const std::lock_guard lock(mutex_);
  if (plans_.size() == capacity) {
    evicted = std::move(plans_.back());
    plans_.pop_back();
  }
  plans_.insert(plans_.begin(), std::move(plan));
}

}  // namespace plait
