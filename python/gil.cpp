#include "gil.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <plait/error.hpp>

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

bool WithoutGil::interrupted() {
  if (raised_ || gettid() != getpid()) return raised_;
  take_gil();
  raised_ = PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  return raised_;
}

void interruptibly(const std::function<void(const Poll&)>& work) {
  try {
    WithoutGil released;
    work([&released] { return released.interrupted(); });
  } catch (const Error&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
}

}  // namespace plait::python
