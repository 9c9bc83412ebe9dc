// The native half of states and of plait.text.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

void define_generation(nanobind::module_& module);

}  // namespace plait::python
