// Dense layers and matrix products.
#include "ops/math/matmul.hpp"

#include <utility>

#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/multiplier.hpp"

namespace plait::gpu {
namespace {

/// Up to so many rows, reading the weights again for every few costs less than a whole tile's arithmetic.
constexpr int64_t most_thin_rows = 16;

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Node& node, const Fused& op, const Context& context)
      : DenseKernel(node, op, context, std::get<Fused::Dense>(op.core),
                    narrowest(node.input(Fused::operand)->fact.constant, context.variant)) {}

  bool has_packed(size_t input) const override {
    return input == Fused::operand || input >= Fused::operand_scales;
  }

  bool lower(Lowering& lowering) const override {
    Place x;
    Order order;
    std::tie(x, order) = input_as_rows(lowering, Fused::x);
    Shape shape = x.shape;
    const int64_t depth = std::exchange(shape.back(), columns_), rows = x.size() / depth;
    const bool is_thin = thin_ && rows <= most_thin_rows;
    finish(lowering, arithmetic_, op_.activation, shape, order, [&](const Target& target) {
      emit_product(lowering, is_thin ? *thin_ : routine_, "dense",
                   {.left = x,
                    .right = weights_.memory,
                    .bias = optional_input(lowering, Fused::addend),
                    .rows = plain_rows(rows, depth, x.row_stride(order).value()),
                    .panels = weights_.panels,
                    .is_plain = true,
                    .target = target.viewed(order, {rows, columns_})});
    });
    return true;
  }

 private:
  DenseKernel(const Node& node, const Fused& op, const Context& context, const Fused::Dense& dense,
              const Tensor& matrix)
      : op_(op),
        routine_(context, Source::product,
                 dense.quantized ? WeightFormat::of_levels(dense.quantized->format.bits)
                                 : WeightFormat::of_floats(matrix.type())),
        arithmetic_(arithmetic_for(node, context)),
        columns_(dense.quantized ? dense.quantized->columns : matrix.shape()[dense.transposed ? 0 : 1]) {
    const int64_t panel = routine_.variant().panel();
    if (routine_.variant().side > 1) thin_.emplace(context, Source::thin, routine_.format());
    if (thin_ && thin_->variant().side != routine_.variant().side) thin_.reset();
    if (dense.quantized) {
      const Value* zeros = node.input(Fused::operand_zeros);
      weights_ = {context.device,
                  pack_blocks({*dense.quantized, matrix, node.input(Fused::operand_scales)->fact.constant,
                               zeros != nullptr ? zeros->fact.constant : Tensor()},
                              panel)};
      return;
    }
    const int64_t depth = matrix.shape()[dense.transposed ? 1 : 0];
    weights_ = {context.device, pack_matrices({.tensor = matrix,
                                               .channels = depth,
                                               .columns = columns_,
                                               .channel_step = dense.transposed ? 1 : columns_,
                                               .column_step = dense.transposed ? depth : 1},
                                              panel)};
  }

  const Fused& op_;
  Routine routine_;
  std::optional<Routine> thin_, arithmetic_;
  int64_t columns_;
  DeviceWeights weights_;
};

Place with_unit_axis(Place place, size_t axis) {
  place.shape.insert(axis, 1);
  place.strides.insert(axis, 0);
  return place;
}

bool lower_matmul(Lowering& lowering, const Multiplier& multiplier) {
  Place left = lowering.input(0), right = lowering.input(1);
  // A vector is one column on the right and one row on the left.
  Place out = lowering.output(0, row_major(lowering.output_shape().size()), Spacing::rows);
  if (right.rank() == 1) {
    right = with_unit_axis(right, 1);
    out = with_unit_axis(out, out.rank());
  }
  if (left.rank() == 1) {
    left = with_unit_axis(left, 0);
    out = with_unit_axis(out, out.rank() - 1);
  }
  multiplier.emit(lowering, left, right, {out});
  return true;
}

}  // namespace

KernelPtr compile_matmul(const Node& node, const Context& context) {
  if (const Fused* op = fused_with<Fused::Dense>(node))
    return std::make_unique<DenseKernel>(node, *op, context);
  if (node.op->as<MatMul>() != nullptr) {
    return make_kernel([multiplier = Multiplier(context)](Lowering& lowering) {
      return lower_matmul(lowering, multiplier);
    });
  }
  return nullptr;
}

}  // namespace plait::gpu
