// The graph of unfinished tasks. Each variable lists its uses in push order, and grants those at the front:
// one writer, or a run of readers. All of it is guarded by the scheduler's lock.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <plait/engine.hpp>
#include <vector>

#include "base/function_ref.hpp"

namespace plait::engine {

class Lane;
struct Task;

/// Tasks are numbered from 1 in push order, and waits take the number of the last task before them.
using Sequence = uint64_t;
inline constexpr Sequence never = std::numeric_limits<Sequence>::max();

/// The last reference must not be dropped under the lock: the exception's destructor is foreign code.
struct Failure {
  std::exception_ptr error;
  Sequence reported = never;  ///< when a wait last threw it
};

/// One task's use of one variable.
struct Use {
  Variable* variable = nullptr;
  bool reads = false;
  bool writes = false;
  bool granted = false;
  Task* task = nullptr;
  Use* earlier = nullptr;
  Use* later = nullptr;
};

struct Variable {
  Use* first = nullptr;
  Use* last = nullptr;
  size_t uses = 0;
  size_t writers = 0;
  std::shared_ptr<Failure> failure;
  Sequence acknowledged = never;  ///< when a wait on this variable first threw `failure`
  unsigned generation = 0;        ///< of the process whose tasks are listed
  bool orphaned = false;          ///< it has no handle, and there was no memory for a task to free it
  std::function<void()> on_free;

  /// In a forked child, forgets the parent's tasks. If one of them was to write, marks it as Cancelled.
  void adopt();
};

/// A thread that waits for the tasks up to `until`: those that use `variable`, or all if that is null.
struct Wait {
  Variable* variable = nullptr;
  Sequence until = 0;
  size_t remaining = 0;
  std::shared_ptr<Failure> failure;  ///< the variable's mark when the last of them finished
  bool keeps_lane = false;           ///< no other task takes the place of the one that waits

  bool covers(const Task& task) const;
};

struct Task {
  static Variable& variable_of(const Var& var) { return *var.variable_; }

  /// Makes a new or finished task as good as new, but keeps its storage.
  void reset();
  /// The caller keeps the variables alive until link().
  void describe(const TaskOptions& options);

  /// Joins the back of each variable's list, once even if it was named twice. True if it is ready at once.
  bool link();
  /// Takes on the mark of a variable that it uses, and returns true if it must be skipped for that. If not,
  /// clears the marks that it overwrites, and moves them to `cleared`.
  bool inherit_failure(std::vector<std::shared_ptr<Failure>>& cleared);
  /// Marks what it writes if it failed, leaves the lists, and reports each task that this makes ready.
  void unlink(FunctionRef<void(Task&)> on_ready);

  std::function<void()> body;
  std::vector<Use> uses;
  Lane* lane = nullptr;
  int priority = 0;
  int ungranted = 0;
  /// It finishes when this reaches 0. The body counts one, and a Completion another.
  int holds = 1;
  bool completion_dropped = false;
  /// The last task of a variable with no handles left. It is never skipped.
  bool frees_variable = false;
  Sequence sequence = 0;
  Sequence root = 0;  ///< of its ancestor that was pushed from outside any task
  /// Numbers the latest wait inside a task that needs this one. Such tasks go first, whatever their priority.
  uint64_t urgency = 0;
  const Wait* blocked_in = nullptr;
  std::shared_ptr<Failure> failure;
};

/// Gives `urgency`, which is higher than any so far, to each task that must finish before `wait` can end.
void mark_needed_tasks(const Wait& wait, uint64_t urgency);

}  // namespace plait::engine
