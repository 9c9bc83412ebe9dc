#include "text_values.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "numpy_array.hpp"

namespace plait::python {
namespace {

std::span<PyObject*> objects_in(const Buffer& buffer) {
  return {static_cast<PyObject**>(buffer->buf), buffer->len / sizeof(PyObject*)};
}

nb::list flat_list(const Tensor& tensor) {
  nb::list items;
  if (tensor.type() == DataType::string) {
    for (const std::string_view text : tensor.values<std::string_view>()) items.append(to_python(text));
  } else if (tensor.type() == DataType::int64) {
    for (const int64_t number : tensor.values<int64_t>()) items.append(number);
  } else if (tensor.type() == DataType::float32) {
    for (const float number : tensor.values<float>()) items.append(number);
  } else {
    const Tensor plain =
        Tensor::borrow(tensor.type(), std::array{static_cast<int64_t>(tensor.size())}, tensor.data());
    return nb::list(to_python(plain).attr("tolist")());
  }
  return items;
}

}  // namespace

nb::object strings_to_python(const Tensor& strings) {
  nb::object array = array_of_objects(strings.shape());
  const Buffer buffer(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  if (!buffer) throw Error("numpy gives no access to an array of objects");
  PyObject** next = objects_in(buffer).data();
  for (const std::string_view text : strings.values<std::string_view>()) {
    PyObject* const item = to_python(text).release().ptr();
    Py_XDECREF(std::exchange(*next++, item));
  }
  return array;
}

nb::object map_to_python(const Tensor& map) {
  const nb::list keys = flat_list(map.keys()), values = flat_list(map);
  const bool is_sequence = map.shape().size() == 2;
  nb::list maps;
  size_t next = 0;
  for (int64_t row = 0; row < (is_sequence ? map.shape()[0] : 1); ++row) {
    nb::dict entries;
    for (const nb::handle key : keys) entries[key] = values[next++];
    if (!is_sequence) return entries;
    maps.append(entries);
  }
  return maps;
}

Tensor strings_from_python(nb::handle name, nb::handle value) {
  std::optional<Buffer> buffer(std::in_place, value, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  const auto holds_strings = [&] {
    return *buffer && (*buffer)->format == std::string_view("O") &&
           std::ranges::all_of(objects_in(*buffer),
                               [](PyObject* item) { return item != nullptr && PyUnicode_Check(item); });
  };
  if (!holds_strings())
    buffer.emplace(arrays().attr("convert_strings")(name, value), PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  if (!holds_strings()) throw InputError(std::string("input ") + nb::repr(name).c_str() + " cannot be read");
  std::vector<std::string_view> texts;
  for (PyObject* item : objects_in(*buffer)) {
    Py_ssize_t length = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(item, &length);
    if (text == nullptr) {
      PyErr_Clear();
      throw InputError(std::string("input ") + nb::repr(name).c_str() + ": string " +
                       std::to_string(texts.size()) + " is not valid UTF-8: it holds a lone surrogate");
    }
    texts.emplace_back(text, length);
  }
  return Tensor::strings({(*buffer)->shape, static_cast<size_t>((*buffer)->ndim)}, texts);
}

}  // namespace plait::python
