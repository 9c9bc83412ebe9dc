// The dependency engine: tasks say which variables they read and write, and run as soon as that allows, with
// the result of running them one by one in the order pushed. Every call is safe from any thread.
#pragma once

#include <plait/export.h>

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace plait::engine {

/// Called about every 20 ms on a waiting thread. True ends the wait with Cancelled; the tasks carry on.
using Interrupted = std::function<bool()>;

struct Variable;

/// Stands for a piece of data, which has any number of readers at a time or one writer. Copies are the same
/// variable.
class PLAIT_API Var {
 public:
  Var() : Var(nullptr) {}
  /// Calls `on_free`, which must not throw, once the last copy is gone and the last task has finished.
  explicit Var(std::function<void()> on_free);
  // There is no move, so that no Var is ever empty.
  Var(const Var&) = default;
  Var& operator=(const Var&) = default;

  /// Waits for the tasks pushed so far that use this variable. If a failure has marked it, throws that
  /// task's exception; a task pushed after that, which writes the variable without reading it, clears the
  /// mark. Inside a task, throws Error if the wait could never end.
  void wait(const Interrupted& interrupted = {}) const;

 private:
  friend struct Task;
  std::shared_ptr<Variable> variable_;
};

struct TaskOptions {
  std::vector<Var> reads;
  std::vector<Var> writes;
  /// Among the tasks that are ready on a lane, the highest starts first.
  int priority = 0;
  /// "host", or a device's name followed by "-launch" or "-copy".
  std::string lane = "host";
};

/// If `task` throws, the failure marks what it writes. A task that uses a marked variable is skipped, and
/// passes the mark on to what it writes.
PLAIT_API void push(std::function<void()> task, const TaskOptions& options = {});

/// Ends a task of push_async. If every copy is destroyed without a call, the task fails.
class PLAIT_API Completion {
 public:
  struct State;
  explicit Completion(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Call once, from any thread: with nothing for success, or with the reason for failure.
  void operator()(std::exception_ptr failure = nullptr) const;

 private:
  std::shared_ptr<State> state_;
};

/// Like push, but the task keeps its variables, though not its thread, until it calls the Completion or
/// throws.
PLAIT_API void push_async(std::function<void(Completion)> task, const TaskOptions& options = {});

/// Waits for the tasks pushed so far, and for those that they push. Then throws the earliest failure that no
/// wait has thrown yet, if there is one. Failures that are never thrown go to standard error at exit.
PLAIT_API void wait_all(const Interrupted& interrupted = {});

/// Returns once all workers are ready, the compute pool's included. Without it, they start when needed.
PLAIT_API void start();
/// Waits as wait_all does, but keeps failures for a later wait. Then joins the workers.
PLAIT_API void stop(const Interrupted& interrupted = {});

}  // namespace plait::engine
