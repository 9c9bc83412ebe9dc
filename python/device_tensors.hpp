// Tensors on a GPU, for plait._device_array and plait.ort.
#pragma once

#include <nanobind/nanobind.h>

#include <bit>
#include <cstdint>

namespace plait::python {

/// Python holds streams and a device's addresses as integers.
inline void* to_pointer(uintptr_t number) { return std::bit_cast<void*>(number); }

void define_device_tensors(nanobind::module_& module);

}  // namespace plait::python
