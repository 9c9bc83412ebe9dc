// Python's callables as plait's functions, and the reverse. A callable or an exception that leaves Python and
// comes back is the same object. All of this needs the GIL, but any thread may call and drop the functions.
#pragma once

#include <nanobind/nanobind.h>

#include <plait/function.hpp>

namespace plait::python {

namespace nb = nanobind;

Function to_function(nb::handle callable);
nb::object from_function(const Function& function);

/// Calls Python code. What that raises is thrown as a plait::Error, of the same class if it is one of
/// plait's. If the interpreter exits meanwhile, the thread sleeps here, so no destructor runs without the
/// GIL.
nb::object invoke(nb::handle callable, const nb::tuple& positional, nb::handle keywords = {});

/// A str as UTF-8.
std::string to_text(nb::handle text);

/// Defines the class of functions that are not Python's, and lets exceptions return.
void define_callables(nb::module_& module);

}  // namespace plait::python
