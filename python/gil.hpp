// Doing native work without the GIL, in a way that survives the interpreter's exit and still answers Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

namespace plait::python {

/// Releases the GIL for its lifetime.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() { take_gil(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Now and then, on the main thread, runs Python's signal handlers. True once one has raised; its exception
  /// is left set.
  bool interrupted();

 private:
  using Clock = std::chrono::steady_clock;
  /// Taking the GIL may wait 5 ms for another thread, so a run does it rarely.
  static constexpr std::chrono::milliseconds poll_interval{40};

  void take_gil() const;

  PyThreadState* thread_;
  Clock::time_point next_poll_ = Clock::now() + poll_interval;
  bool raised_ = false;
};

}  // namespace plait::python
