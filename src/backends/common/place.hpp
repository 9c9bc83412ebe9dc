// Where a tensor lies during a run: a strided view of a buffer that has no address yet. Layout is only a
// matter of strides, so a channels-last image is still [N, C, H, W], and a transpose or a slice moves
// nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tensor/view.hpp"

namespace plait {

/// A byte in one of a plan's buffers.
struct Address {
  static constexpr uint32_t none = UINT32_MAX;

  uint32_t buffer = none;
  int64_t offset = 0;

  explicit operator bool() const { return buffer != none; }
  bool operator==(const Address&) const = default;
};

/// The axes of a tensor from the outermost in memory to the innermost.
using Order = Axes;
Order row_major(size_t rank);
/// Moves one axis to the inside.
Order with_innermost(Order order, size_t axis);
inline Order channels_last(size_t rank) { return with_innermost(row_major(rank), 1); }
/// The strides of a tensor that has no gaps in that order.
Strides strides_in_order(const Shape& shape, const Order& order);

struct Place {
  Address address;
  DataType type = DataType::undefined;
  Shape shape;
  Strides strides;  ///< in elements; that of an axis of size 1 means nothing

  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }

  /// The order of its strides. Axes of size 1 and broadcast axes stay where they are.
  Order order() const;
  bool is_dense(const Order& order) const;

  /// If it is rows of consecutive elements along the last axis of `order`, evenly spaced along all the
  /// others: the distance between rows.
  std::optional<int64_t> row_stride(const Order& order) const;

  /// The same elements, taken in row-major order, under another shape; if strides can express that.
  std::optional<Place> reshaped(const Shape& target) const;
  Place permuted(const Axes& permutation) const;
  Place broadcast_to(const Shape& target) const;
  Place sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;

  /// True if both put every element at the same address.
  bool is_same(const Place& other) const;
};

}  // namespace plait
