#include "gil.hpp"

#include <chrono>
#include <optional>

#include <cxxabi.h>
#include <unistd.h>

#include <plait/error.hpp>

#include "signal_pipe.hpp"

namespace plait::python {

void sleep_until_exit() {
  while (true) pause();
}

void WithoutGil::take_gil() const {
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

void WithoutGil::with_gil(const std::function<void()>& body) {
  take_gil();
  body();
  thread_ = PyEval_SaveThread();
}

void interruptibly(const std::function<void(const Poll&)>& work) {
  std::optional<SignalPipe> signals;
  bool raised = false;
  // The pipe tells only of signals that come while it is set. Handlers run without it, and may set their own.
  const auto run_handlers = [&] {
    signals.reset();
    raised = PyErr_CheckSignals() != 0;
    if (raised) return;
    signals.emplace();
    raised = PyErr_CheckSignals() != 0;
  };
  // Setting the pipe takes longer than a small model's run. So after a brief call the next does without, and
  // waits for the GIL once if it turns out long.
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds brief{50}, overdue{10'000};
  static bool was_brief = false;  // only the main thread uses it
  const bool is_main = SignalPipe::is_main_thread();
  if (is_main && was_brief) {
    raised = PyErr_CheckSignals() != 0;
  } else if (is_main) {
    run_handlers();
  }
  const Clock::time_point start = Clock::now();
  try {
    if (!raised) {
      WithoutGil released;
      work([&] {
        if (!raised && is_main && (signals ? signals->drain() : Clock::now() - start > overdue))
          released.with_gil(std::ref(run_handlers));
        return raised;
      });
    }
  } catch (const Error&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  if (is_main) was_brief = Clock::now() - start < brief;
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
}

}  // namespace plait::python
