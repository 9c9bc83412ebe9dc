#include "engine/tasks/task.hpp"

#include <algorithm>
#include <plait/error.hpp>
#include <utility>

#include "base/fork.hpp"

namespace plait::engine {
namespace {

bool may_grant(const Use& use) {
  return use.earlier == nullptr || (!use.writes && use.earlier->granted && !use.earlier->writes);
}

}  // namespace

void Variable::adopt() {
  if (generation == fork_generation()) return;
  if (writers > 0 && !failure) {
    const Cancelled error("the task was in flight when the process forked, and finishes only in the parent");
    failure = std::make_shared<Failure>(Failure{.error = std::make_exception_ptr(error), .reported = 0});
  }
  // The child numbers its tasks afresh.
  if (failure) failure->reported = 0;
  if (acknowledged != never) acknowledged = 0;
  first = last = nullptr;
  uses = writers = 0;
  generation = fork_generation();
}

bool Wait::covers(const Task& task) const {
  if (variable == nullptr) return task.root <= until;
  return task.sequence <= until && std::any_of(task.uses.begin(), task.uses.end(),
                                               [&](const Use& use) { return use.variable == variable; });
}

void Task::reset() {
  uses.clear();
  *this = {.uses = std::move(uses)};
}

void Task::describe(const TaskOptions& options) {
  priority = options.priority;
  uses.reserve(options.reads.size() + options.writes.size());
  for (const Var& var : options.reads) uses.push_back({.variable = var.variable_.get(), .reads = true});
  for (const Var& var : options.writes) uses.push_back({.variable = var.variable_.get(), .writes = true});
}

bool Task::link() {
  size_t distinct = 0;
  for (const Use& named : uses) {
    Variable& variable = *named.variable;
    variable.adopt();
    if (variable.last != nullptr && variable.last->task == this) {
      variable.last->writes |= named.writes;
      continue;
    }
    Use& use = uses[distinct++] = named;
    use.task = this;
    use.earlier = variable.last;
    (use.earlier != nullptr ? use.earlier->later : variable.first) = &use;
    variable.last = &use;
  }
  uses.resize(distinct);
  for (Use& use : uses) {
    ++use.variable->uses;
    use.variable->writers += use.writes;
    use.granted = may_grant(use);
    ungranted += !use.granted;
  }
  return ungranted == 0;
}

bool Task::inherit_failure(std::vector<std::shared_ptr<Failure>>& cleared) {
  for (const Use& use : uses) {
    const bool overwrites = frees_variable || (!use.reads && sequence > use.variable->acknowledged);
    if (use.variable->failure && !overwrites) {
      failure = use.variable->failure;
      return true;
    }
  }
  for (const Use& use : uses) {
    if (!use.variable->failure) continue;
    cleared.push_back(std::move(use.variable->failure));
    use.variable->acknowledged = never;
  }
  return false;
}

void Task::unlink(FunctionRef<void(Task&)> on_ready) {
  for (const Use& use : uses) {
    Variable& variable = *use.variable;
    if (use.writes && !variable.failure) variable.failure = failure;
    (use.earlier != nullptr ? use.earlier->later : variable.first) = use.later;
    (use.later != nullptr ? use.later->earlier : variable.last) = use.earlier;
    --variable.uses;
    variable.writers -= use.writes;
    for (Use* next = variable.first; next != nullptr && !next->granted && may_grant(*next);
         next = next->later) {
      next->granted = true;
      if (--next->task->ungranted == 0) on_ready(*next->task);
    }
  }
}

void mark_needed_tasks(const Wait& wait, uint64_t urgency) {
  std::vector<const Task*> unvisited;
  const auto need = [&](Task& task) {
    if (std::exchange(task.urgency, urgency) != urgency) unvisited.push_back(&task);
  };
  const auto need_all_of = [&](const Wait& awaited) {
    const Use* use = awaited.variable->first;
    for (; use != nullptr && use->task->sequence <= awaited.until; use = use->later) need(*use->task);
  };
  need_all_of(wait);
  while (!unvisited.empty()) {
    const Task& task = *unvisited.back();
    unvisited.pop_back();
    if (task.blocked_in != nullptr) need_all_of(*task.blocked_in);
    for (const Use& use : task.uses) {
      // The nearest earlier writer stands for all before it, and so does a marked reader beside a reader.
      for (const Use* other = use.earlier; other != nullptr && !use.granted; other = other->earlier) {
        if (use.writes || other->writes) need(*other->task);
        if (other->writes || (!use.writes && other->task->urgency == urgency)) break;
      }
    }
  }
}

}  // namespace plait::engine
