#include "tensor/shape.hpp"

#include "base/checked.hpp"

namespace plait {
namespace {

// Beyond any memory, and far enough below 2^63 that a kernel may pad a size, or count it in bytes, unchecked.
constexpr int64_t max_elements = int64_t{1} << 48;

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  // Sizes beside a 0 are checked too, so that strides and partial products are safe to compute unchecked.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    empty = empty || size == 0;
    if (size != 0) count = checked_multiply(count, size);
  }
  if (count > max_elements) [[unlikely]]
    fail<LimitError>("the shape {} is too large; the limit is {} elements", Shape(shape), max_elements);
  return empty ? 0 : count;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[added + axis] = strides[axis];
  }
  return result;
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace plait
