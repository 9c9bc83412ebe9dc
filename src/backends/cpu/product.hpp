// What convolution and matrix products share: rows of a place, and finishing a Fused node.
#pragma once

#include "backends/common/fused.hpp"
#include "backends/cpu/context.hpp"
#include "kernels/product/float_product.hpp"

namespace plait::cpu {

/// A place that is rows in some order, as a step keeps it.
struct RowsAt {
  RowsAt() = default;
  RowsAt(Address start, int64_t row_stride) : address(start), stride(row_stride) {}
  RowsAt(const Place& place, const Order& order)
      : address(place.address), stride(place.row_stride(order).value()) {}
  kernels::Rows in(const Frame& frame) const { return {frame.at(address), stride}; }

  Address address;
  int64_t stride = 0;
};

/// An input whose last axis is consecutive.
Place with_whole_rows(Lowering& lowering, size_t index);

/// The packed constants of a dense layer, whose inputs are the node's from `first_input` on.
struct DenseWeights {
  DenseWeights(const Context& context, const Fused& op, const Node& node, size_t first_input = 0);

  PackedMatrix matrix;
  Weights bias;
  bool rounds_rows = false;  ///< to 8 bits, which only block-quantised weights allow
};

/// What Winograd's algorithm takes.
inline bool is_plain_3x3(const Conv& conv, const Shape& kernel) {
  return conv.groups == 1 && kernel == Shape{3, 3} && all_are(conv.window.strides, 1) &&
         all_are(conv.window.dilations, 1);
}

/// Places the core's result and says what its epilogue can do. A residual that does not lie as the result
/// does is left, with the activation, to a second step.
class Finish {
 public:
  Finish(Lowering& lowering, const Fused& op, const Shape& core_shape, const Order& order,
         bool takes_residual);

  /// What the core's step keeps.
  struct Target {
    kernels::Epilogue epilogue(const Frame& frame, const float* bias) const {
      return {bias, residual.in(frame), activation};
    }
    RowsAt out, residual;
    kernels::Activation activation;
  };
  const Target& target() const { return target_; }

  /// Call after emitting the core's step.
  void emit_rest(const kernels::SimdTarget& simd) const;

 private:
  Lowering& lowering_;
  const Fused& op_;
  Target target_;
  std::optional<Place> unfinished_;
};

}  // namespace plait::cpu
