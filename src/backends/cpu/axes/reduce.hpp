// Reductions of a place over some of its axes.
#pragma once

#include "backends/cpu/context.hpp"
#include "ops/math/reduce.hpp"

namespace plait::cpu {

bool can_reduce(Reduce::Kind kind, DataType type);

/// `x` is not empty. The result keeps the reduced axes, with a size of 1.
Place reduced(Lowering& lowering, const kernels::SimdTarget& simd, Reduce::Kind kind, const Place& x,
              const PerAxis<bool>& axes);

/// A tensor that is dense in some order, seen around some neighbouring axes of that order.
struct AroundAxes {
  AroundAxes(const Shape& shape, const Order& order, size_t first, size_t last) {
    for (size_t i = 0; i < order.size(); ++i)
      (i < first ? outer : i < last ? length : inner) *= shape[order[i]];
  }
  AroundAxes(const Shape& shape, const Order& order, size_t axis)
      : AroundAxes(shape, order, position_of(axis, order), position_of(axis, order) + 1) {}

  static size_t position_of(size_t axis, const Order& order) {
    return std::ranges::find(order, static_cast<int64_t>(axis)) - order.begin();
  }

  int64_t outer = 1, length = 1, inner = 1;
};

}  // namespace plait::cpu
