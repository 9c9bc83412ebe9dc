// Two-dimensional views of memory, as every kernel takes them. Strides count elements.
#pragma once

#include <cstdint>

namespace plait::kernels {

/// Rows of consecutive elements.
template <class T>
struct RowsOf {
  T* data = nullptr;
  int64_t stride = 0;

  /// The rows from this element on; still null if it was.
  RowsOf at(int64_t row, int64_t column = 0) const {
    return {data != nullptr ? data + row * stride + column : nullptr, stride};
  }
  operator RowsOf<const T>() const { return {data, stride}; }
};
using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

struct Extent {
  int64_t rows = 0, columns = 0;
};

}  // namespace plait::kernels
