// Between Python's objects and plait's: arrays without a copy, text, and exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <plait/plait.hpp>
#include <string_view>
#include <vector>

namespace plait::python {

namespace nb = nanobind;

/// plait._arrays, which does the conversions that need numpy.
nb::module_ arrays();

/// Text from a model's file need not be valid UTF-8; what is not becomes U+FFFD.
nb::str to_python(std::string_view text);

/// A numpy array that shares the tensor's elements and keeps them alive; a list of those for a sequence, and
/// None for nothing. Strings and maps are copied. A tensor on a GPU gives a DeviceArray.
nb::object to_python(const Tensor& tensor);

/// A dict from name to array, in the model's order.
nb::dict to_python(const Outputs& outputs);

/// Sets the Python exception that stands for one of plait's.
void set_python_error(const Error& error);

/// An object's memory, pinned through the buffer protocol. Making and destroying one needs the GIL.
class Buffer {
 public:
  /// Tests false if the object cannot give what `flags` ask for.
  Buffer(nb::handle object, int flags);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  explicit operator bool() const { return held_; }
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_{};
  bool held_;
};

/// `array` is dense, and has that type.
Tensor tensor_copied_from(nb::handle name, nb::handle array, DataType type);

/// A dict of Python objects as a model's inputs. An array that is already dense and of the right type is
/// borrowed, and so is one on a GPU; plait._arrays converts anything else. Making and destroying one needs
/// the GIL.
class Feeds {
 public:
  Feeds(const Model& model, const nb::dict& feeds, uintptr_t stream = 0);

  const std::vector<Input>& inputs() const { return inputs_; }
  /// Arrays for some outputs, which are borrowed or else refused.
  std::vector<Input> borrow_outputs(const Model& model, const nb::dict& arrays);

 private:
  Tensor to_value(nb::handle name, nb::handle value, const TensorInfo& info);
  Tensor to_tensor(nb::handle name, nb::handle value, DataType type);

  uintptr_t stream_;
  std::deque<Buffer> buffers_;
  std::vector<Input> inputs_;
};

}  // namespace plait::python
