#include "gil.hpp"

#include <cxxabi.h>
#include <unistd.h>

namespace plait::python {

void WithoutGil::take_gil() const {
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // Python ends a daemon thread that wants the GIL during exit by unwinding it, which would abort in the
    // first destructor or `catch (...)`. The thread waits for the end of the process instead.
    while (true) pause();
  }
}

bool WithoutGil::interrupted() {
  if (raised_ || Clock::now() < next_poll_) return raised_;
  if (gettid() != getpid()) {
    next_poll_ = Clock::time_point::max();
    return false;
  }
  take_gil();
  raised_ = PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  next_poll_ = Clock::now() + poll_interval;
  return raised_;
}

}  // namespace plait::python
