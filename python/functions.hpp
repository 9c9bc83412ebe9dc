// The native half of plait.register, plait.function and plait.register_op.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void define_functions(nanobind::module_& module);

}  // namespace plait::python
