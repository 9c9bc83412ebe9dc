// Between Python's objects and the arguments and results of functions. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <plait/function.hpp>

namespace plait::python {

namespace nb = nanobind;

/// Throws InputError for an object that cannot leave Python. A dense, writable array is shared, not copied.
Any to_any(nb::handle object);
nb::object from_any(const Any& value);

}  // namespace plait::python
