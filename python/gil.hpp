// Doing native work without the GIL, in a way that survives the interpreter's exit and still answers Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

namespace plait::python {

/// Python ends a daemon thread that wants the GIL during exit by unwinding it, which would abort in the first
/// destructor or `catch (...)`. Such a thread calls this instead.
[[noreturn]] void sleep_until_exit();

/// Releases the GIL for its lifetime.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() { take_gil(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Takes the GIL back for `body`, which must not throw.
  void with_gil(const std::function<void()>& body);

 private:
  void take_gil() const;

  PyThreadState* thread_;
};

using Poll = std::function<bool()>;

/// Calls `work` without the GIL. It should end with one of plait's errors once its poll returns true; what a
/// signal handler raised, such as KeyboardInterrupt, then takes the place of that error or of its result.
void interruptibly(const std::function<void(const Poll&)>& work);

}  // namespace plait::python
