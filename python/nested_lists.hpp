// Reading a nested list of plain Python numbers without numpy, which takes longer than a small model runs.
#pragma once

#include "convert.hpp"

namespace plait::python {

/// A handle to nothing unless the lists are regular, not empty, and hold only floats and ints that fit the
/// type. plait._arrays converts whatever else there is, or says what is wrong with it.
Tensor from_nested_lists(nb::handle value, DataType type);

}  // namespace plait::python
