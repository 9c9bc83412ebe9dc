// Matrix products: by a constant matrix, packed once; of two computed tensors; and attention.
#include "ops/math/matmul.hpp"

#include <utility>

#include "backends/common/heads.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/product.hpp"
#include "backends/gpu/rows.hpp"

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

void emit_window(Lowering& lowering, const Routine& routine, const DotProductAttention& op,
                 const Place& scores, const Place& mask) {
  const Place starts = lowering.input(DotProductAttention::starts),
              ends = optional_input(lowering, DotProductAttention::ends);
  const auto step_of = [](const Place& list) {
    return list.address && list.size() > 1 ? narrow(list.strides[0]) : 0;
  };
  const auto bound = [](std::optional<int64_t> size) {
    return size && *size < INT32_MAX ? narrow(*size) : -1;
  };
  parameters::HideKeys step{.units = narrow(scores.size()),
                            .heads = narrow(scores.shape[1]),
                            .queries = narrow(scores.shape[2]),
                            .keys = narrow(scores.shape[3]),
                            .start_step = step_of(starts),
                            .end_step = step_of(ends),
                            .before = bound(op.window.before),
                            .after = bound(op.window.after),
                            .cap = op.cap};
  for (size_t axis = 0; axis < mask.rank(); ++axis)
    step.mask_steps[axis] = mask.shape[axis] > 1 ? narrow(mask.strides[axis]) : 0;
  lowering.emit("hide_keys", 0,
                routine.step(step, routine.groups_for(step.units), {scores, mask, starts, ends}));
}

/// `window` is set for windowed attention.
bool lower_attention(Lowering& lowering, const Multiplier& multiplier, const Routine& softmax,
                     const std::optional<Routine>& window, const DotProductAttention& op) {
  const HeadGroups groups(lowering, op);
  const Place values = groups.split(lowering.input(2));
  Shape shape = lowering.output_shape();
  shape.back() = values.shape[values.rank() - 2];
  const Place scores = lowering.temporary(DataType::float32, shape, row_major(shape.size()));
  const Place mask = lowering.has(3) ? lowering.input(3).broadcast_to(shape) : Place();
  multiplier.emit(lowering, groups.split(lowering.input(0)), groups.split(lowering.input(1)),
                  {.out = groups.split(scores),
                   .residual = lowering.has(3) && !window ? groups.split(mask) : Place(),
                   .scale = op.scale,
                   .fill = op.fill});
  if (window && scores.size() > 0) emit_window(lowering, *window, op, scores, mask);
  emit_rows(lowering, softmax,
            {.function = op.nan_to_zero ? parameters::rows_softmax_without_nan
                         : window       ? parameters::rows_softmax_or_zeros
                                        : parameters::rows_softmax,
             .axis = scores.rank() - 1,
             .in = scores,
             .out = scores});
  multiplier.emit(lowering, groups.split(scores), values, {groups.output(lowering)});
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
  std::optional<Routine> window;
  if (node.input(DotProductAttention::starts) != nullptr) window.emplace(context, Source::hide_keys);
  return make_kernel(
      [multiplier = Multiplier(context), softmax = Routine(context, Source::softmax), window,
       op](Lowering& lowering) { return lower_attention(lowering, multiplier, softmax, window, *op); });
}

}  // namespace plait::gpu
