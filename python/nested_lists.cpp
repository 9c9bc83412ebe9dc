#include "nested_lists.hpp"

#include <cmath>
#include <utility>

namespace plait::python {
namespace {

/// It also ends the descent into a list that holds itself.
constexpr size_t most_axes = 8;

template <class T>
bool read_number(PyObject* item, T& result) {
  if constexpr (std::is_floating_point_v<T>) {
    if (PyFloat_CheckExact(item)) {
      result = static_cast<T>(PyFloat_AS_DOUBLE(item));
      return !std::isinf(result);
    }
  }
  if (!PyLong_CheckExact(item)) return false;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(item, &overflow);
  result = static_cast<T>(value);
  using Range = std::conditional_t<std::is_integral_v<T>, T, int32_t>;
  return overflow == 0 && std::in_range<Range>(value);
}

template <class T>
bool read_lists(PyObject* list, std::span<const int64_t> shape, T*& next) {
  if (!PyList_CheckExact(list) || PyList_GET_SIZE(list) != shape[0]) return false;
  for (int64_t i = 0; i < shape[0]; ++i) {
    PyObject* const item = PyList_GET_ITEM(list, i);
    if (!(shape.size() == 1 ? read_number(item, *next++) : read_lists(item, shape.subspan(1), next)))
      return false;
  }
  return true;
}

template <class T>
Tensor read_as(PyObject* list) {
  int64_t sizes[most_axes];
  size_t rank = 0;
  for (PyObject* first = list; PyList_CheckExact(first); first = PyList_GET_ITEM(first, 0)) {
    if (rank == most_axes || PyList_GET_SIZE(first) == 0) return {};
    sizes[rank++] = PyList_GET_SIZE(first);
  }
  if (rank == 0) return {};
  const Tensor tensor(data_type_of<T>, std::span(sizes, rank));
  T* next = static_cast<T*>(tensor.data());
  return read_lists(list, tensor.shape(), next) ? tensor : Tensor();
}

}  // namespace

Tensor from_nested_lists(nb::handle value, DataType type) {
  switch (type) {
    case DataType::float32:
      return read_as<float>(value.ptr());
    case DataType::float64:
      return read_as<double>(value.ptr());
    case DataType::int32:
      return read_as<int32_t>(value.ptr());
    case DataType::int64:
      return read_as<int64_t>(value.ptr());
    default:
      return {};
  }
}

}  // namespace plait::python
