// Matrix products: by a constant matrix, packed once; of two computed tensors; and attention.
#include "ops/math/matmul.hpp"

#include <utility>

#include "backends/opencl/backend.hpp"
#include "backends/opencl/product.hpp"
#include "backends/opencl/rows.hpp"
#include "ops/nn/attention.hpp"

namespace plait::opencl {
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

/// Multiplies stacks of matrices that a run computes.
class Multiplier {
 public:
  explicit Multiplier(const Context& context)
      : product_(context, Source::product), pack_(context, Source::pack) {}

  /// The factors broadcast to the target: its rows and columns too, as attention's may against its mask.
  void emit(Lowering& lowering, Place left, Place right, const Target& target) const {
    const size_t rank = target.out.rank();
    const int64_t rows = target.out.shape[rank - 2], depth = right.shape[right.rank() - 2];
    if (left.shape.back() > 1 && left.strides.back() != 1) {
      const Place copy = lowering.temporary(left.type, left.shape, row_major(left.rank()));
      lowering.copy(std::exchange(left, copy), copy);
    }
    Shape widened = right.shape;
    widened.back() = target.out.shape.back();
    const Place panels = pack(lowering, pack_, right.broadcast_to(widened), product_.variant().panel());
    const size_t row_axis = left.rank() - 2;
    emit_product(lowering, product_, "matmul",
                 {.left = left,
                  .right = panels,
                  .rows = plain_rows(rows, depth, left.shape[row_axis] == 1 ? 0 : left.strides[row_axis]),
                  .is_plain = true,
                  .left_batch = batch_of(left),
                  .right_batch = batch_of(panels),
                  .target = target});
  }

 private:
  Routine product_, pack_;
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

bool lower_attention(Lowering& lowering, const Multiplier& multiplier, const Routine& softmax,
                     const DotProductAttention& op) {
  const Place values = lowering.input(2);
  Shape shape = lowering.output_shape();
  const size_t rank = shape.size();
  shape.back() = values.shape[values.rank() - 2];
  const Place scores = lowering.temporary(DataType::float32, shape, row_major(rank));
  const Place mask = lowering.has(3) ? lowering.input(3).broadcast_to(shape) : Place();
  multiplier.emit(lowering, lowering.input(0), lowering.input(1),
                  {.out = scores, .residual = mask, .scale = op.scale, .fill = op.fill});
  emit_rows(lowering, softmax,
            {.function = op.nan_to_zero ? parameters::rows_softmax_without_nan : parameters::rows_softmax,
             .axis = rank - 1,
             .in = scores,
             .out = scores});
  // Heads lie side by side in each row, so that the transpose and reshape that merge them move nothing.
  Order order = row_major(rank);
  if (rank > 2) std::swap(order[rank - 3], order[rank - 2]);
  multiplier.emit(lowering, scores, values, {lowering.output(0, order, Spacing::rows)});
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
  const auto* op = node.op->as<DotProductAttention>();
  if (op == nullptr) return nullptr;
  return make_kernel([multiplier = Multiplier(context), softmax = Routine(context, Source::softmax), op](
                         Lowering& lowering) { return lower_attention(lowering, multiplier, softmax, *op); });
}

}  // namespace plait::opencl
