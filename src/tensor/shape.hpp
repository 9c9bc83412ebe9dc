// Concrete shapes and strides, counted in elements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "base/per_axis.hpp"

namespace plait {

using Shape = PerAxis<int64_t>;
using Strides = PerAxis<int64_t>;
using Axes = PerAxis<int64_t>;

/// The product of the sizes. Throws LimitError if the sizes other than 0 overflow.
int64_t element_count(std::span<const int64_t> shape);

inline bool all_are(std::span<const int64_t> sizes, int64_t value) {
  return std::ranges::count(sizes, value) == std::ssize(sizes);
}

/// Row-major strides.
Strides dense_strides(const Shape& shape);

/// The strides that read a tensor as if it had the shape `target`, to which it broadcasts.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// Turns a negative axis into the one it stands for. Throws Invalid if it is out of range.
size_t resolve_axis(int64_t axis, size_t rank);

/// Such as "[1, 3, 224, 224]".
std::string to_string(const Shape& shape);

}  // namespace plait

template <>
struct fmt::formatter<plait::Shape> : plait::FormatByToString {};
