// Between Python's strings and dicts, and plait's tensors of strings and maps. Both ways copy.
#pragma once

#include "convert.hpp"

namespace plait::python {

/// An array of objects.
nb::object strings_to_python(const Tensor& strings);

/// A dict, or a list of them.
nb::object map_to_python(const Tensor& map);

/// From whatever numpy takes for an array of str. Throws InputError, naming the input.
Tensor strings_from_python(nb::handle name, nb::handle value);

}  // namespace plait::python
