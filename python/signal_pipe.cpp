#include "signal_pipe.hpp"

#include <fcntl.h>
#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <optional>
#include <tuple>

namespace plait::python {
namespace {

// Only the main thread uses these. The pipe is made once, and kept.
int pipe_ends[2] = {-1, -1};
thread_local std::optional<bool> is_main;

/// A child must not take its parent's signals out of a shared pipe, and its one thread is now the main one.
void forget_parent() {
  for (int& end : pipe_ends) {
    if (end >= 0) close(end);
    end = -1;
  }
  is_main.reset();
}

/// The descriptor that was set before, or none if Python refuses this one.
std::optional<int> set_wakeup_fd(int descriptor) {
  const nanobind::error_scope pending_error;
  PyObject* const module = PyImport_AddModule("_signal");
  const auto result = nanobind::steal(
      module != nullptr ? PyObject_CallMethod(module, "set_wakeup_fd", "i", descriptor) : nullptr);
  PyErr_Clear();
  return result ? std::optional(static_cast<int>(PyLong_AsLong(result.ptr()))) : std::nullopt;
}

bool is_only_thread() {
  PyThreadState* const own = PyThreadState_Get();
  return PyInterpreterState_ThreadHead(PyInterpreterState_Get()) == own && PyThreadState_Next(own) == nullptr;
}

[[gnu::constructor]] void install_fork_handler() { pthread_atfork(nullptr, nullptr, forget_parent); }

}  // namespace

bool SignalPipe::is_main_thread() {
  if (!is_main) is_main = gettid() == getpid();
  return *is_main;
}

SignalPipe::SignalPipe() {
  // Then the GIL is free whenever it is wanted, and a short run is spared some system calls.
  if (is_only_thread()) return;
  if (pipe_ends[0] < 0 && pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC) != 0) return;
  const std::optional<int> outer = set_wakeup_fd(pipe_ends[1]);
  if (!outer) return;
  read_end_ = pipe_ends[0];
  write_end_ = pipe_ends[1];
  outer_ = *outer;
}

SignalPipe::~SignalPipe() {
  if (write_end_ < 0) return;
  // A custom operator may have set a descriptor of its own meanwhile, or closed the program's.
  const std::optional<int> latest = set_wakeup_fd(outer_);
  if (latest != write_end_) set_wakeup_fd(latest.value_or(-1));
  if (latest == write_end_ && outer_ >= 0 && outer_ != write_end_) drain();
}

bool SignalPipe::drain() const {
  if (read_end_ < 0 || read_end_ != pipe_ends[0]) return true;
  bool has_come = false;
  unsigned char numbers[64];
  for (ssize_t count; (count = read(read_end_, numbers, sizeof numbers)) > 0; has_come = true) {
    if (outer_ >= 0 && outer_ != write_end_) std::ignore = write(outer_, numbers, count);
  }
  return has_come;
}

}  // namespace plait::python
