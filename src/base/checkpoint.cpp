#include "base/checkpoint.hpp"

#include <exception>
#include <utility>

namespace plait {
namespace {

// From tens of microseconds for a copy to a few milliseconds for a convolution.
constexpr int64_t elements_per_check = 1 << 16;

struct ThreadCheck {
  const FunctionRef<void()>* check = nullptr;
  int64_t elements = 0;
};
constinit thread_local ThreadCheck thread_check;

}  // namespace

void checkpoint(int64_t elements) {
  ThreadCheck& own = thread_check;
  own.elements += elements;
  if (own.elements < elements_per_check) return;
  own.elements = 0;
  const FunctionRef<void()>* check = own.check;
  // The check may run the host's code, and whatever that loads or runs is no part of this step.
  const ScopedCheck suspended(nullptr);
  if (check != nullptr) (*check)();
}

void checkpoint_now() { checkpoint(elements_per_check); }

ScopedCheck::ScopedCheck(const FunctionRef<void()>* check)
    : outer_(std::exchange(thread_check.check, check)) {}
ScopedCheck::~ScopedCheck() { thread_check.check = outer_; }

bool finishes_within(int64_t& allowed, FunctionRef<void()> body) {
  struct Exhausted : std::exception {};
  const auto spend = [&] {
    allowed -= elements_per_check;
    if (allowed < 0) throw Exhausted();
  };
  const FunctionRef<void()> check(spend);
  const ScopedCheck limited(&check);
  thread_check.elements = 0;  // so that the outcome does not depend on what the thread did before
  try {
    body();
  } catch (const Exhausted&) {
    return false;
  }
  return true;
}

}  // namespace plait
