#include "gil.hpp"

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
  if (SignalPipe::is_main_thread()) run_handlers();
  try {
    if (!raised) {
      WithoutGil released;
      work([&] {
        if (!raised && signals && signals->drain()) released.with_gil(std::ref(run_handlers));
        return raised;
      });
    }
  } catch (const Error&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
}

}  // namespace plait::python
