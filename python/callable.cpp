#include "callable.hpp"

#include <cxxabi.h>

#include <unordered_set>

#include "any.hpp"
#include "callbacks.hpp"
#include "convert.hpp"
#include "gil.hpp"

namespace plait::python {
namespace {

// Exceptions ----------------------------------------------------------------------------------------------

struct Origin {
  SharedObject exception;
};

template <class Base>
struct Raised : Base, Origin {
  Raised(const std::string& message, nb::handle raised) : Base(message), Origin{share(raised)} {}
};

// `described` is the name of the nearest class that C++ has too, and a message.
[[noreturn]] void throw_as(const nb::tuple& described, nb::handle exception) {
  const std::string name = to_text(described[0]), message = to_text(described[1]);
  if (name == "ModelError") throw Raised<ModelError>(message, exception);
  if (name == "UnsupportedError") throw Raised<UnsupportedError>(message, exception);
  if (name == "InputError") throw Raised<InputError>(message, exception);
  if (name == "DeviceError") throw Raised<DeviceError>(message, exception);
  if (name == "LimitError") throw Raised<LimitError>(message, exception);
  if (name == "Timeout") throw Raised<Timeout>(message, exception);
  if (name == "Cancelled") throw Raised<Cancelled>(message, exception);
  throw Raised<Error>(message, exception);
}

// Null if it raised.
nb::object try_call(nb::handle callable, const nb::tuple& positional, nb::handle keywords = {}) {
  try {
    return nb::steal(PyObject_Call(callable.ptr(), positional.ptr(), keywords.ptr()));
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

[[noreturn]] void throw_raised() {
  const nb::object exception = take_exception();
  const nb::object errors = nb::steal(PyImport_ImportModule("plait._errors"));
  const nb::object described = errors ? try_call(errors.attr("describe"), nb::make_tuple(exception)) : errors;
  if (described) throw_as(nb::borrow<nb::tuple>(described), exception);
  // As when the exception is a RecursionError, and there is no room to describe it.
  PyErr_Clear();
  throw Raised<Error>("a Python exception", exception);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Origin& origin) {
    PyErr_SetObject(nb::handle(origin.exception.get()).type().ptr(), origin.exception.get());
  }
}

// Python's functions --------------------------------------------------------------------------------------

// The garbage collector cannot see these references, and a function holds its module's globals. Unless they
// were dropped at exit, a script's objects would never be finalised, nor its open files flushed.
// The GIL guards the set and the objects in it.
constinit std::unordered_set<nb::object*>* held = nullptr;

void drop_all_held() noexcept {
  while (!held->empty()) {
    const nb::object dropped = std::move(*held->extract(held->begin()).value());
  }
}

std::shared_ptr<nb::object> hold(nb::handle callable) {
  const auto drop = [](nb::object* object) {
    // Once the interpreter has gone, it is leaked.
    try_with_gil([object] {
      held->erase(object);
      PyObject* const last = object->release().ptr();
      delete object;
      Py_XDECREF(last);
    });
  };
  std::shared_ptr<nb::object> object(new nb::object(nb::borrow(callable)), drop);
  held->insert(object.get());
  return object;
}

[[noreturn]] void throw_exited() {
  throw Cancelled("a Python function cannot be called, since the interpreter is exiting");
}

struct PythonBody {
  std::shared_ptr<nb::object> callable;

  nb::object get() const {
    if (!*callable) throw_exited();
    return *callable;
  }

  Any operator()(const Call& call) const {
    Any result;
    const bool called = try_with_gil([&] {
      const nb::object target = get();
      nb::list positional;
      nb::dict keywords;
      for (const Any& value : call.positional) positional.append(from_any(value));
      for (const Keyword& keyword : call.keywords)
        keywords[to_python(keyword.name)] = from_any(keyword.value);
      result = to_any(invoke(target, nb::tuple(positional), keywords));
    });
    if (!called) throw_exited();
    return result;
  }
};

// Other functions -----------------------------------------------------------------------------------------

nb::object call_native(const Function& function, const nb::args& positional, const nb::kwargs& keywords) {
  Call call;
  for (const nb::handle value : positional) call.add(to_any(value));
  for (const auto [name, value] : keywords) call.add(Keyword{to_text(name), to_any(value)});
  Any result;
  {
    const WithoutGil released;
    result = function.call(call);
  }
  return from_any(result);
}

}  // namespace

nb::object invoke(nb::handle callable, const nb::tuple& positional, nb::handle keywords) {
  nb::object result = try_call(callable, positional, keywords);
  if (!result) throw_raised();
  return result;
}

std::string to_text(nb::handle text) {
  Py_ssize_t size = 0;
  const char* const first = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (first != nullptr) return {first, static_cast<size_t>(size)};
  PyErr_Clear();
  throw InputError(std::string(nb::repr(text).c_str()) + " is not a str that UTF-8 can encode");
}

Function to_function(nb::handle callable) {
  if (nb::isinstance<Function>(callable)) return nb::cast<Function&>(callable);
  return Function(PythonBody{hold(callable)});
}

nb::object from_function(const Function& function) {
  if (const auto* body = function.body().target<PythonBody>()) return body->get();
  return nb::cast(function, nb::rv_policy::copy);
}

void define_callables(nb::module_& module) {
  held = new std::unordered_set<nb::object*>;
  module.attr("_held_callables") = nb::capsule(held, [](void* /*set*/) noexcept { drop_all_held(); });
  nb::register_exception_translator(translate);
  nb::class_<Function>(module, "Function", "A function that is written in C or C++.")
      .def("__call__", call_native);
}

}  // namespace plait::python
