#include "deferred_stop.hpp"

#include <atomic>

namespace plait::cli {
namespace {

constinit std::atomic<int> received = 0;

}  // namespace

DeferredStop::DeferredStop() {
  for (size_t i = 0; i < signals.size(); ++i) {
    outer_[i] = std::signal(signals[i], [](int number) { received = number; });
    // As under nohup.
    if (outer_[i] == SIG_IGN) std::signal(signals[i], SIG_IGN);
  }
}

DeferredStop::~DeferredStop() {
  for (size_t i = 0; i < signals.size(); ++i) std::signal(signals[i], outer_[i]);
  if (const int number = received.exchange(0)) std::raise(number);
}

bool DeferredStop::is_requested() { return received != 0; }

}  // namespace plait::cli
