#include "device_tensors.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "gil.hpp"

namespace plait::python {
namespace {

Tensor from_capsule(nb::handle capsule, uintptr_t stream) {
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  Tensor tensor = [&] {
    const WithoutGil released;
    return from_dlpack(managed, to_pointer(stream));
  }();
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return tensor;
}

nb::object to_capsule(const Tensor& tensor, std::optional<uintptr_t> stream) {
  const auto delete_unless_used = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    managed->deleter(managed);
  };
  DLManagedTensor* managed = to_dlpack(tensor, stream ? std::optional(to_pointer(*stream)) : std::nullopt);
  return nb::steal(PyCapsule_New(managed, "dltensor", delete_unless_used));
}

}  // namespace

void define_device_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("from_capsule", from_capsule)
      .def_static(
          "borrow",
          [](const std::string& device, int type, const std::vector<int64_t>& shape, uintptr_t address) {
            return borrow_on(device, static_cast<DataType>(type), shape, to_pointer(address));
          },
          nb::call_guard<WithoutGil>())
      .def("to_capsule", to_capsule, nb::arg().none())
      .def("device", [](const Tensor& tensor) { return to_python(tensor.device()); })
      .def("type", [](const Tensor& tensor) { return to_python(name_of(tensor.type())); })
      .def("shape",
           [](const Tensor& tensor) { return std::vector(tensor.shape().begin(), tensor.shape().end()); })
      .def("address", [](const Tensor& tensor) { return std::bit_cast<uintptr_t>(tensor.address()); })
      .def("as_array", [](const Tensor& tensor) { return to_python(tensor); })
      .def(
          "copy_to",
          [](const Tensor& tensor, const std::string& device, uintptr_t stream) {
            return copy_to(tensor, device, to_pointer(stream));
          },
          nb::call_guard<WithoutGil>())
      .def(
          "fill",
          [](const Tensor& target, const Tensor& source, uintptr_t stream) {
            copy_into(target, source, to_pointer(stream));
          },
          nb::call_guard<WithoutGil>());
  module.def(
      "synchronize", [](const std::string& device) { synchronize(device); }, nb::call_guard<WithoutGil>());
  module.def(
      "is_installed", [](const std::string& device) { return is_installed(device); },
      nb::call_guard<WithoutGil>());
}

}  // namespace plait::python
