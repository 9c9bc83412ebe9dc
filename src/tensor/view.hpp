// A dense tensor that owns nothing: what a reference kernel reads and writes.
#pragma once

#include <plait/tensor.hpp>

#include "tensor/data_type.hpp"
#include "tensor/shape.hpp"

namespace plait {

struct TensorView {
  DataType type = DataType::undefined;  ///< `undefined` for an omitted input or output
  Shape shape;
  void* data = nullptr;

  explicit operator bool() const { return type != DataType::undefined; }
  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  size_t bytes() const { return static_cast<size_t>(size()) * size_of(type); }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

inline TensorView view_of(const Tensor& tensor) { return {tensor.type(), tensor.shape(), tensor.data()}; }

/// The tensor itself if its elements are aligned for their type, or else a copy. Weights that are borrowed
/// from a model's file mostly are not.
Tensor aligned(const Tensor& tensor);

/// The tensor itself if it owns its elements, or else a copy.
inline Tensor owned(const Tensor& tensor) { return tensor.is_borrowed() ? tensor.clone() : tensor; }

/// Shares the elements.
inline Tensor with_shape(const Tensor& tensor, const Shape& shape) {
  if (Shape(tensor.shape()) == shape && !tensor.keys()) return tensor;
  return Tensor::borrow(tensor.type(), shape, tensor.data(), std::make_shared<Tensor>(tensor));
}

/// Makes a newly allocated tensor copy the text that its strings point to. Other types pass as they are.
Tensor with_own_text(Tensor fresh);

/// The value itself if nothing else can reach its elements, or else a copy.
Tensor unshared(Tensor value);

/// A sequence with one more item of its type. Appending to each result in turn takes constant time on
/// average.
Tensor appended(const Tensor& sequence, Tensor item);

}  // namespace plait
