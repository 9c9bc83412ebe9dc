// The engine's public C++ calls, on top of the scheduler.
#include <atomic>
#include <plait/engine.hpp>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "engine/tasks/scheduler.hpp"

namespace plait::engine {

Var::Var(std::function<void()> on_free)
    : variable_(new Variable{.generation = fork_generation(), .on_free = std::move(on_free)},
                [](Variable* variable) {
                  try {
                    Scheduler::free(std::unique_ptr<Variable>(variable));
                  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
                    // With no memory or thread for a last task, the variable is leaked: tasks still use it.
                  }
                }) {}

void Var::wait(const Interrupted& interrupted) const {
  // The copy keeps the variable, even if a task destroys this handle meanwhile.
  const std::shared_ptr<Variable> variable = variable_;
  Scheduler::instance().wait(variable.get(), interrupted);
}

void push(std::function<void()> task, const TaskOptions& options) {
  require<InputError>(task != nullptr, "cannot push an empty function");
  Scheduler::instance().push(std::move(task), options);
}

struct Completion::State {
  Scheduler& scheduler = Scheduler::instance();
  std::atomic<Task*> task = &scheduler.hold_current_task();
  std::atomic<bool> called = false;

  void end(Scheduler::Outcome outcome, std::exception_ptr failure = nullptr) {
    Task* held = task.exchange(nullptr);
    if (held != nullptr) scheduler.release(*held, outcome, std::move(failure));
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): only a wrong lane name throws, and this asks for "host"
  ~State() { end(Scheduler::Outcome::dropped); }
};

void Completion::operator()(std::exception_ptr failure) const {
  require<InputError>(state_ && !state_->called.exchange(true), "a task's completion was called twice");
  state_->end(Scheduler::Outcome::completed, std::move(failure));
}

void push_async(std::function<void(Completion)> task, const TaskOptions& options) {
  require<InputError>(task != nullptr, "cannot push an empty function");
  push(
      [task = std::move(task)] {
        const auto state = std::make_shared<Completion::State>();
        try {
          task(Completion(state));
        } catch (...) {
          // A copy may outlive the throw, as in a Python traceback, and would keep the task from ending.
          state->end(Scheduler::Outcome::dropped);
          throw;
        }
      },
      options);
}

void wait_all(const Interrupted& interrupted) { Scheduler::instance().wait(nullptr, interrupted); }
void start() { Scheduler::instance().start(); }
void stop(const Interrupted& interrupted) { Scheduler::instance().stop(interrupted); }

}  // namespace plait::engine
