// Calling Python from the engine's threads, in a way that survives a fork and the interpreter's exit.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <functional>
#include <memory>

namespace plait::python {

namespace nb = nanobind;

/// Runs `body` with the GIL, on any thread. Once the gate is closed, a thread that is not Python's sleeps
/// until the process ends instead. Python may end the thread inside any call that runs Python code, so `body`
/// must have no object then whose destructor needs the GIL.
void with_gil(const std::function<void()>& body);

/// The same, but returns false in place of sleeping.
bool try_with_gil(const std::function<void()>& body);

/// Takes the exception that is set, with its traceback.
nb::object take_exception();

/// Called as the interpreter exits.
void close_gate();

/// A reference that any thread may copy and drop. Making one needs the GIL.
using SharedObject = std::shared_ptr<PyObject>;
SharedObject share(nb::handle object);

/// A Python exception on its way through the engine.
struct PythonFailure : std::exception {
  explicit PythonFailure(nb::handle exception) : object(share(exception)) {}
  const char* what() const noexcept override { return "a Python exception"; }

  SharedObject object;
};

/// Calls `function` from any thread, with the arguments that `arguments` makes under the GIL. Throws
/// PythonFailure if it raises.
void call(const SharedObject& function, const std::function<nb::tuple()>& arguments);

}  // namespace plait::python
