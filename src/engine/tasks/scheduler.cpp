// The life of a task. Waits are in scheduler_wait.cpp.
#include "engine/tasks/scheduler.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/trace.hpp"
#include "engine/pool/pool.hpp"

namespace plait::engine {
namespace {

constexpr size_t max_spare_tasks = 4096;  // about a megabyte

constinit PerProcess<Scheduler> process_scheduler;
constinit std::atomic<bool> exit_report_installed = false;

struct Running {
  const Scheduler* scheduler = nullptr;
  Task* task = nullptr;
};
constinit thread_local Running running;

bool serial_requested() {
  const char* setting = std::getenv("PLAIT_ENGINE");
  const std::string_view name = setting != nullptr ? setting : "";
  require<InputError>(name.empty() || name == "threaded" || name == "serial",
                      "PLAIT_ENGINE is '{}': expected 'threaded' or 'serial'", name);
  return name == "serial";
}

std::exception_ptr run_body(Task& task) {
  try {
    const TraceScope span("task", task.lane->device());
    task.body();
  } catch (const abi::__forced_unwind&) {
    throw;  // the thread is being ended, and the process aborts if that is swallowed
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

// One with a failure is leaked, since that must not be dropped under the lock.
void delete_if_orphaned(Variable* variable) {
  if (variable->orphaned && variable->uses == 0 && !variable->failure) delete variable;
}

}  // namespace

Scheduler& Scheduler::instance() { return process_scheduler.get(); }

Scheduler::Scheduler() : generation_(fork_generation()), serial_(serial_requested()) {
  Pool::instance();  // lanes ask for its size, where a bad setting could not be reported
  lane_named("host");
  lane_named("cpu-launch");
  spare_tasks_.reserve(max_spare_tasks);  // so that finish() cannot fail
}

bool Scheduler::is_current() const { return generation_ == fork_generation(); }

Task* Scheduler::current_task() const { return running.scheduler == this ? running.task : nullptr; }

Lane& Scheduler::lane_named(std::string_view name) {
  if (const auto found = lanes_.find(name); found != lanes_.end()) return found->second;
  std::function<void(Lane&, Lane::Worker&)> work;
  if (!serial_) work = [this](Lane& lane, Lane::Worker& worker) { serve(lane, worker); };
  return lanes_.try_emplace(std::string(name), std::string(name), std::move(work)).first->second;
}

void Scheduler::push(std::function<void()> body, const TaskOptions& options, Variable* freed) {
  const Task* parent = current_task();
  Lock lock = lock_scheduler();
  if (spare_tasks_.empty()) spare_tasks_.push_back(std::make_unique<Task>());
  Task& task = *spare_tasks_.back();
  task.reset();
  task.describe(options);
  if (freed != nullptr) task.uses.push_back({.variable = freed, .writes = true});
  task.frees_variable = freed != nullptr;
  task.lane = &lane_named(options.lane);
  task.lane->admit();

  // Nothing can refuse the task now. It belongs to the graph until finish().
  std::ignore = spare_tasks_.back().release();
  spare_tasks_.pop_back();
  task.body = std::move(body);
  task.sequence = ++pushed_;
  task.root = parent != nullptr ? parent->root : task.sequence;
  ++unfinished_;
  for (Wait* wait : waits_) wait->remaining += wait->covers(task);
  if (task.link()) make_ready(task);
  // A task's own pushes run after it, so that a long chain of them needs no stack.
  if (parent == nullptr) run_inline(lock, 0);
}

void Scheduler::make_ready(Task& task) { (serial_ ? lane_named("host") : *task.lane).add_ready(task); }

void Scheduler::free(std::unique_ptr<Variable> variable) {
  Lock lock = lock_scheduler();
  variable->adopt();
  const Lane* last_lane = variable->last != nullptr ? variable->last->task->lane : nullptr;
  lock.unlock();
  if (last_lane == nullptr) {
    if (variable->on_free) variable->on_free();
    return;
  }
  Variable* doomed = variable.release();
  // Only a callback is worth starting a host thread for.
  if (doomed->on_free) return instance().push(std::exchange(doomed->on_free, nullptr), {}, doomed);
  try {
    instance().push([] {}, {.lane = last_lane->name()}, doomed);
  } catch (const std::bad_alloc&) {
    relock(lock);
    doomed->orphaned = true;
    delete_if_orphaned(doomed);
  }
}

Task& Scheduler::hold_current_task() {
  const Lock lock = lock_scheduler();
  ++running.task->holds;
  return *running.task;
}

void Scheduler::release(Task& task, Outcome outcome, std::exception_ptr error) {
  if (!is_current()) return;
  Lock lock = lock_scheduler();
  task.completion_dropped = outcome == Outcome::dropped;
  if (error) record_failure(task, std::move(error));
  drop_hold(task);
  if (current_task() == nullptr) run_inline(lock, 0);
}

void Scheduler::serve(Lane& lane, Lane::Worker& worker) {
  Lock lock = lock_scheduler();
  while (Task* task = lane.next(lock, worker)) {
    if (!execute(lock, *task)) {
      // The task forked, and this is the child. It exits when its last thread ends, so leave no others.
      instance().stop({});
      return;
    }
    lane.rest();
    drop_hold(*task);
  }
}

void Scheduler::run_inline(Lock& lock, uint64_t urgency) {
  while (Task* task = serial_ ? lane_named("host").take(urgency) : nullptr) {
    if (!execute(lock, *task)) return;
    drop_hold(*task);
  }
}

// Runs or skips the body, without the lock. Returns false, still without it, in a child that the body forked.
bool Scheduler::execute(Lock& lock, Task& task) {
  std::vector<std::shared_ptr<Failure>> cleared;
  const bool skipped = task.inherit_failure(cleared);
  // Whoever pushed this after the failure was thrown has yet to learn that it did not run.
  if (skipped && task.sequence > task.failure->reported) {
    task.failure->reported = never;
    unreported_.emplace(task.root, task.failure);
  }
  lock.unlock();
  const Running outer = std::exchange(running, {this, &task});
  std::exception_ptr error = skipped ? nullptr : run_body(task);
  task.body = nullptr;
  cleared.clear();
  running = outer;
  if (!is_current()) return false;
  relock(lock);
  if (error) record_failure(task, std::move(error));
  return true;
}

void Scheduler::record_failure(Task& task, std::exception_ptr error) {
  const auto failure = std::make_shared<Failure>(Failure{.error = std::move(error)});
  unreported_.emplace(task.root, failure);
  if (!task.failure) task.failure = failure;
  if (!exit_report_installed.exchange(true)) std::atexit(print_unreported_failures);
}

void Scheduler::drop_hold(Task& task) {
  if (--task.holds > 0) return;
  if (task.completion_dropped && !task.failure) {
    record_failure(task,
                   std::make_exception_ptr(Error("a task's completion was dropped without being called")));
  }
  finish(task);
}

// The task's failure is also in `unreported_` or on a variable, so letting go of it runs nothing foreign.
void Scheduler::finish(Task& task) {
  std::unique_ptr<Task> owned(&task);
  task.unlink([&](Task& ready) { make_ready(ready); });
  task.lane->dismiss();
  --unfinished_;
  for (Wait* wait : waits_) {
    if (!wait->covers(task) || --wait->remaining > 0) continue;
    if (wait->variable != nullptr) wait->failure = wait->variable->failure;
    wait_ended_.notify_all();
  }
  for (const Use& use : task.uses) delete_if_orphaned(use.variable);
  if (task.frees_variable) delete task.uses.front().variable;
  task.failure = nullptr;
  if (spare_tasks_.size() < max_spare_tasks) spare_tasks_.push_back(std::move(owned));
}

void Scheduler::start() {
  const std::lock_guard lifecycle(lifecycle_mutex_);
  Pool::instance().start();
  const Lock lock = lock_scheduler();
  for (auto& entry : lanes_) entry.second.start();
}

void Scheduler::stop(const Interrupted& interrupted) {
  Wait all;
  Lock lock = lock_scheduler();
  await(lock, all, interrupted);
  lock.unlock();

  // A lane that has been given a task since then counts as started again, and keeps its workers.
  const std::lock_guard lifecycle(lifecycle_mutex_);
  Lane::Workers retired;
  relock(lock);
  for (auto& entry : lanes_) entry.second.retire(retired);
  lock.unlock();
  for (const auto& worker : retired) worker->thread.join();
  Pool::instance().stop();
}

}  // namespace plait::engine
