// Gives an input the model's element type, where that loses nothing but precision.
#pragma once

#include <plait/model.hpp>

namespace plait::detail {

/// A copy of a tensor or a sequence, with the type `wanted.dtype`. Floats are rounded, and integers change
/// their width. Throws InputError with both types for any other pair, and for a value that does not fit.
Tensor convert_input(const Tensor& given, const TensorInfo& wanted);

}  // namespace plait::detail
