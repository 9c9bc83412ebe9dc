#include "backends/common/place.hpp"

#include <numeric>

namespace plait {

Order row_major(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order with_innermost(Order order, size_t axis) {
  order.erase(std::find(order.begin(), order.end(), axis) - order.begin());
  order.push_back(static_cast<int64_t>(axis));
  return order;
}

Strides strides_in_order(const Shape& shape, const Order& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

Order Place::order() const {
  Order result = row_major(rank());
  const auto counts = [&](size_t i) { return shape[result[i]] > 1 && strides[result[i]] != 0; };
  for (size_t i = 0; i < rank(); ++i) {
    if (!counts(i)) continue;
    for (size_t j = i + 1; j < rank(); ++j) {
      if (counts(j) && std::abs(strides[result[j]]) > std::abs(strides[result[i]]))
        std::swap(result[i], result[j]);
    }
  }
  return result;
}

bool Place::is_dense(const Order& order) const {
  return order.empty() || row_stride(order) == shape[order.back()];
}

std::optional<int64_t> Place::row_stride(const Order& order) const {
  if (order.empty()) return 1;
  if (size() == 0) return shape[order.back()];
  if (shape[order.back()] != 1 && strides[order.back()] != 1) return std::nullopt;
  std::optional<int64_t> stride;
  int64_t rows = 1;
  for (size_t i = order.size() - 1; i-- > 0;) {
    const int64_t axis = order[i];
    if (shape[axis] == 1) continue;
    if (!stride) stride = strides[axis];
    if (strides[axis] != *stride * rows) return std::nullopt;
    rows *= shape[axis];
  }
  return stride.value_or(shape[order.back()]);
}

std::optional<Place> Place::reshaped(const Shape& target) const {
  Place result{address, type, target, dense_strides(target)};
  if (size() == 0) return result;
  // Walk both shapes from the inside. `left` elements, `stride` apart, remain of the axes taken so far.
  size_t next = rank();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (left % target[axis] != 0) {
      --next;
      if (shape[next] == 1) continue;
      if (left == 1) stride = strides[next];
      if (strides[next] != stride * left) return std::nullopt;
      left *= shape[next];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

Place Place::permuted(const Axes& permutation) const {
  Place result = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[permutation[axis]];
    result.strides[axis] = strides[permutation[axis]];
  }
  return result;
}

Place Place::broadcast_to(const Shape& target) const {
  return {address, type, target, broadcast_strides(shape, strides, target)};
}

Place Place::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  Place result = *this;
  if (count > 0) result.address.offset += start * strides[axis] * static_cast<int64_t>(size_of(type));
  result.shape[axis] = count;
  if (count > 1) result.strides[axis] *= step;
  return result;
}

bool Place::is_same(const Place& other) const {
  if (address != other.address || shape != other.shape) return false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

}  // namespace plait
