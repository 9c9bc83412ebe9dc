// Waiting for tasks, refusing waits that could never end, and reporting failures.
#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "engine/pool/stop.hpp"
#include "engine/tasks/scheduler.hpp"

namespace plait::engine {

void Scheduler::wait(Variable* variable, const Interrupted& interrupted, bool keeps_lane) {
  Wait wait{.variable = variable, .keeps_lane = keeps_lane};
  Lock lock = lock_scheduler();
  await(lock, wait, interrupted);
  const std::shared_ptr<Failure> failure = report(wait);
  lock.unlock();
  if (failure) std::rethrow_exception(failure->error);
}

void Scheduler::await(Lock& lock, Wait& wait, const Interrupted& interrupted) {
  if (wait.variable != nullptr) wait.variable->adopt();
  wait.until = pushed_;
  wait.remaining = wait.variable != nullptr ? wait.variable->uses : unfinished_;
  if (wait.remaining == 0) {
    if (wait.variable != nullptr) wait.failure = wait.variable->failure;
    return;
  }

  Task* const task = current_task();
  if (task != nullptr) prepare_to_block(*task, wait);
  const uint64_t urgency = task != nullptr ? urgency_ : 0;
  const auto leave = [&] {
    if (!lock) relock(lock);
    std::erase(waits_, &wait);
    if (task == nullptr) return;
    task->blocked_in = nullptr;
    if (!wait.keeps_lane) task->lane->unblock();
  };
  const auto check_not_forked = [&] {
    require<Cancelled>(is_current(), "the wait was in progress when the process forked");
  };
  try {
    waits_.push_back(&wait);
    while (true) {
      run_inline(lock, urgency);
      check_not_forked();
      if (wait_ended_.wait_for(lock, poll_interval, [&] { return wait.remaining == 0; })) break;
      if (!interrupted) continue;
      lock.unlock();
      require<Cancelled>(!interrupted(), "the wait was interrupted");
      check_not_forked();
      relock(lock);
    }
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

// A new task joins the back of its lists, so only a new wait can close a cycle, and one check is enough.
void Scheduler::prepare_to_block(Task& task, const Wait& wait) {
  require<Error>(
      wait.variable != nullptr,
      "a task cannot wait for all tasks or stop the engine: it would deadlock, waiting for itself");
  mark_needed_tasks(wait, ++urgency_);
  for (auto& entry : lanes_) entry.second.reorder();
  require<Error>(task.urgency != urgency_,
                 "this wait would deadlock: the variable is not ready until the waiting task has finished");
  require<Error>(!is_device_lane(task.lane->name()),
                 "a task on the lane {} cannot wait: that would stall its device", task.lane->name());
  if (!wait.keeps_lane) task.lane->block();
  task.blocked_in = &wait;
}

// The failure that an ended wait throws, if any.
std::shared_ptr<Failure> Scheduler::report(Wait& wait) {
  if (wait.variable == nullptr) {
    if (unreported_.empty() || unreported_.begin()->first > wait.until) return nullptr;
    wait.failure = unreported_.begin()->second;
  } else if (wait.failure && wait.failure == wait.variable->failure) {
    wait.variable->acknowledged = std::min(wait.variable->acknowledged, pushed_);
  }
  if (!wait.failure) return nullptr;
  const auto listed = std::find_if(unreported_.begin(), unreported_.end(),
                                   [&](const auto& entry) { return entry.second == wait.failure; });
  if (listed != unreported_.end()) unreported_.erase(listed);
  wait.failure->reported = pushed_;
  return wait.failure;
}

void Scheduler::print_unreported_failures() {
  Lock lock = lock_scheduler();
  const auto failures = instance().unreported_;
  lock.unlock();
  for (const auto& entry : failures) {
    constexpr const char* format = "plait: a task failed, and nothing waited for it: %s\n";
    try {
      std::rethrow_exception(entry.second->error);
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch)
      // Somebody asked for that.
    } catch (const std::exception& error) {
      std::fprintf(stderr, format, error.what());
    } catch (...) {
      std::fprintf(stderr, format, "an exception of an unknown type");
    }
  }
}

}  // namespace plait::engine
