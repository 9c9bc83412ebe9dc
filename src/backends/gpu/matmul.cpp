// Dense layers and matrix products.
#include "ops/math/matmul.hpp"

#include <utility>

#include "backends/gpu/backend.hpp"
#include "backends/gpu/multiplier.hpp"

namespace plait::gpu {
namespace {

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Node& node, const Fused& op, const Context& context)
      : op_(op), routine_(context, Source::product), arithmetic_(arithmetic_for(node, context)) {
    const Tensor& tensor = node.input(Fused::operand)->fact.constant;
    const bool transposed = std::get<Fused::Dense>(op.core).transposed;
    depth_ = tensor.shape()[transposed ? 1 : 0];
    columns_ = tensor.shape()[transposed ? 0 : 1];
    weights_ = upload_packed(context.device,
                             {.tensor = tensor,
                              .channels = depth_,
                              .columns = columns_,
                              .channel_step = transposed ? 1 : columns_,
                              .column_step = transposed ? depth_ : 1},
                             routine_.variant().panel());
  }

  bool has_packed(size_t input) const override { return input == Fused::operand; }

  bool lower(Lowering& lowering) const override {
    Place x;
    Order order;
    std::tie(x, order) = input_as_rows(lowering, Fused::x);
    Shape shape = x.shape;
    shape.back() = columns_;
    const int64_t rows = x.size() / depth_;
    finish(lowering, arithmetic_, op_.activation, shape, order, [&](const Target& target) {
      emit_product(lowering, routine_, "dense",
                   {.left = x,
                    .right = weights_,
                    .bias = optional_input(lowering, Fused::addend),
                    .rows = plain_rows(rows, depth_, x.row_stride(order).value()),
                    .is_plain = true,
                    .target = target.viewed(order, {rows, columns_})});
    });
    return true;
  }

 private:
  const Fused& op_;
  Routine routine_;
  std::optional<Routine> arithmetic_;
  int64_t depth_, columns_;
  DeviceMemory weights_;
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
