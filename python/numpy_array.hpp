// New numpy arrays, through numpy's C interface, which is much quicker than its Python one.
#pragma once

#include <nanobind/nanobind.h>

#include <plait/tensor.hpp>

namespace plait::python {

/// Shares the elements of a tensor of numbers, and keeps them alive.
nanobind::object array_sharing(const Tensor& tensor);

/// An array of objects, all null.
nanobind::object array_of_objects(std::span<const int64_t> shape);

}  // namespace plait::python
