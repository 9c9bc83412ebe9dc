#include "callbacks.hpp"

#include <cxxabi.h>
#include <pthread.h>

#include <mutex>

#include "gil.hpp"

namespace plait::python {
namespace {

// Guards `closed`, and is held while a thread state is made. That takes a lock of Python's without the GIL,
// which a fork would leave taken, and needs an interpreter that has not begun to exit.
constinit std::mutex gate;
constinit bool closed = false;
constinit thread_local bool forked_here = false;

[[gnu::constructor]] void install_fork_handlers() {
  const auto unlock = [] { gate.unlock(); };
  pthread_atfork([] { gate.lock(); }, unlock,
                 [] {
                   forked_here = true;
                   gate.unlock();
                 });
}

// Null if it is closed.
PyThreadState* pass_gate() {
  const std::lock_guard lock(gate);
  return closed ? nullptr : PyThreadState_New(PyInterpreterState_Main());
}

}  // namespace

nb::object take_exception() {
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return nb::steal(value);
}

void with_gil(const std::function<void()>& body) {
  if (!try_with_gil(body)) sleep_until_exit();
}

bool try_with_gil(const std::function<void()>& body) {
  const bool foreign = PyGILState_GetThisThreadState() == nullptr;
  PyThreadState* const made = foreign ? pass_gate() : nullptr;
  if (foreign && made == nullptr) return false;
  std::exception_ptr thrown;
  try {
    const PyGILState_STATE outer = PyGILState_Ensure();
    try {
      body();
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
    if (made != nullptr && forked_here) {
      // This is now the main thread's state. Python 3.11 aborts if it has to make a state when it has none.
      PyEval_SaveThread();
    } else if (made != nullptr) {
      PyThreadState_Clear(made);
      PyThreadState_DeleteCurrent();
    } else {
      PyGILState_Release(outer);
    }
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
  if (thrown) std::rethrow_exception(thrown);
  return true;
}

void close_gate() {
  const std::lock_guard lock(gate);
  closed = true;
}

SharedObject share(nb::handle object) {
  // One that outlives the interpreter, in a static variable for instance, is leaked.
  return {object.inc_ref().ptr(), [](PyObject* held) { try_with_gil([held] { Py_DECREF(held); }); }};
}

void call(const SharedObject& function, const std::function<nb::tuple()>& arguments) {
  with_gil([&] {
    PyObject* tuple = arguments().release().ptr();
    PyObject* result = PyObject_CallObject(function.get(), tuple);
    Py_DECREF(tuple);
    if (result == nullptr) throw PythonFailure(take_exception());
    Py_DECREF(result);
  });
}

}  // namespace plait::python
