#include "tensor/budget.hpp"

#include <utility>

#include "base/checked.hpp"

namespace plait {
namespace {

// Null where there is no limit.
constinit thread_local const Budget* current = nullptr;

}  // namespace

Budget::Budget(size_t limit)
    : limit_(limit),
      held_(limit != 0 ? std::make_shared<std::atomic<size_t>>(0) : nullptr),
      outer_(std::exchange(current, limit != 0 ? this : nullptr)) {}

Budget::~Budget() { current = outer_; }

void Budget::require_room(size_t bytes) {
  if (current == nullptr) return;
  const size_t total = checked_add(static_cast<int64_t>(*current->held_), static_cast<int64_t>(bytes));
  require<LimitError>(total <= current->limit_, "this run needs {} bytes, and memory_limit is {}", total,
                      current->limit_);
}

void Budget::Charge::take(size_t bytes) {
  if (current == nullptr) return;
  require_room(bytes);
  held_ = current->held_;
  bytes_ = bytes;
  *held_ += bytes;
}

Budget::Charge::~Charge() {
  if (held_) *held_ -= bytes_;
}

}  // namespace plait
