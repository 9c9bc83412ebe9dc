#include "engine/tasks/task_group.hpp"

#include <shared_mutex>

#include "base/fork.hpp"
#include "engine/tasks/scheduler.hpp"

namespace plait {

struct TaskGroup::State {
  const unsigned generation = fork_generation();
  std::shared_mutex running;  // shared by the tasks that are in their bodies
  std::atomic<bool> stopped = false;
  std::exception_ptr failure;  // written by whoever sets `stopped`

  /// Returns once no task is in its body. Those that are still queued will do nothing.
  void stop() {
    stopped = true;
    // A child has none of the threads that hold the lock.
    if (generation == fork_generation()) const std::lock_guard no_task_runs(running);
  }

  void attempt(FunctionRef<void()> work) {
    try {
      if (!stopped) work();
    } catch (const std::exception&) {
      if (!stopped.exchange(true)) failure = std::current_exception();
    }
  }
};

TaskGroup::TaskGroup() : state_(std::make_shared<State>()) {}

TaskGroup::~TaskGroup() { state_->stop(); }

void TaskGroup::push(std::function<void()> body, engine::TaskOptions options) {
  only_devices_ = only_devices_ && engine::is_device_lane(options.lane);
  options.reads.push_back(all_);
  engine::push(
      [state = state_, body = std::move(body)] {
        const std::shared_lock lock(state->running);
        state->attempt(body);
      },
      options);
}

void TaskGroup::wait(Team& team) {
  const auto poll = [&]() -> bool {
    state_->attempt([&] { team.check_stop(); });
    if (!state_->stopped) return false;
    // The tasks that are left may be queued behind any amount of other work.
    state_->stop();
    std::rethrow_exception(state_->failure);
  };
  // If a run that waits for a device let the next one start, a long queue of them would each take a thread.
  engine::Scheduler::instance().wait(&engine::Task::variable_of(all_), poll, only_devices_);
  if (state_->failure) std::rethrow_exception(state_->failure);
}

const std::atomic<bool>& TaskGroup::stopped() const { return state_->stopped; }

}  // namespace plait
