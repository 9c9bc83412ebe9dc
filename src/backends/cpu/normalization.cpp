// Softmax, and layer, RMS, group and instance normalisation.
#include "ops/nn/normalization.hpp"

#include "backends/cpu/product.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/group_norm.hpp"

namespace plait::cpu {
namespace {

bool lower_softmax(Lowering& lowering, const kernels::SimdTarget& simd, const Softmax& op) {
  const Place given = lowering.input(0);
  const size_t axis = resolve_axis(op.axis, given.rank());
  const Order order = with_innermost(given.order(), axis);
  const RowsAt in(lowering.input(0, order, Spacing::rows), order);
  const RowsAt out(lowering.output(0, order, Spacing::rows), order);
  const int64_t columns = given.shape[axis];
  lowering.emit(
      "softmax", 0,
      [&simd, logarithm = op.logarithm, in, out, columns, rows = given.size() / columns](const Frame& frame) {
        kernels::for_runs(frame.parallel, rows, columns, [&](int64_t row, int64_t count, std::byte*) {
          if (logarithm)
            return simd.log_softmax({count, columns}, in.in(frame).at(row), out.in(frame).at(row));
          simd.softmax({{count, columns}, in.in(frame).at(row), out.in(frame).at(row)});
        });
      });
  return true;
}

bool lower_layer_norm(Lowering& lowering, const kernels::SimdTarget& simd, int64_t first_axis, float epsilon,
                      bool centres) {
  const Place given = lowering.input(0);
  const size_t axis = resolve_axis(first_axis, given.rank());
  const Shape normalised = given.shape.slice(axis, given.rank());
  const int64_t columns = element_count(normalised);
  Address parameters[2];
  for (size_t i = 1; i <= 2; ++i) {
    if (lowering.has(i) && lowering.input(i).shape != normalised) return false;
  }
  for (size_t i = 1; i <= 2; ++i) {
    if (lowering.has(i))
      parameters[i - 1] = lowering.input(i, row_major(normalised.size()), Spacing::dense).address;
  }

  const bool one_axis = normalised.size() == 1;
  const Order order = one_axis ? with_innermost(given.order(), axis) : row_major(given.rank());
  const Spacing spacing = one_axis ? Spacing::rows : Spacing::dense;
  const auto rows_of = [&](const Place& place) {
    return one_axis ? RowsAt(place, order) : RowsAt(place.address, columns);
  };
  const RowsAt in = rows_of(lowering.input(0, order, spacing));
  const RowsAt out = rows_of(lowering.output(0, order, spacing));
  lowering.emit(centres ? "layer_norm" : "rms_norm", 0,
                [&simd, in, out, columns, rows = given.size() / columns, scale = parameters[0],
                 bias = parameters[1], epsilon, centres](const Frame& frame) {
                  kernels::for_runs(frame.parallel, rows, columns,
                                    [&](int64_t row, int64_t count, std::byte*) {
                                      simd.layer_norm({{count, columns},
                                                       in.in(frame).at(row),
                                                       out.in(frame).at(row),
                                                       frame.at(scale),
                                                       frame.at(bias),
                                                       epsilon,
                                                       centres});
                                    });
                });
  return true;
}

bool lower_group_norm(Lowering& lowering, const kernels::SimdTarget& simd, const GroupNorm& op) {
  const Place given = lowering.input(0);
  const int64_t images = given.shape[0], channels = given.shape[1];
  const bool is_last = channels > 1 && given.strides[1] == 1;
  const Order order = is_last ? channels_last(given.rank()) : row_major(given.rank());
  const kernels::GroupNormalizer norm(simd, {.images = images,
                                             .channels = channels,
                                             .pixels = given.size() / images / channels,
                                             .groups = op.groups == 0 ? channels : op.groups,
                                             .channels_last = is_last,
                                             .epsilon = op.epsilon});
  const std::array at{
      lowering.input(0, order, Spacing::dense).address, lowering.input(1, {0}, Spacing::dense).address,
      lowering.input(2, {0}, Spacing::dense).address, lowering.output(0, order, Spacing::dense).address,
      lowering.temporary(DataType::float32, {norm.workspace_floats()}, {0}).address};
  lowering.emit("group_norm", 0, [norm, at](const Frame& frame) {
    norm.run(frame.parallel,
             {frame.at(at[0]), frame.at(at[1]), frame.at(at[2]), frame.at(at[3]), frame.at(at[4])});
  });
  return true;
}

}  // namespace

KernelPtr compile_normalization(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const auto* op = node.op->as<Softmax>()) {
    return make_kernel([&simd, op](Lowering& lowering) { return lower_softmax(lowering, simd, *op); });
  }
  if (const auto* op = node.op->as<LayerNorm>(); op != nullptr && node.outputs.size() == 1) {
    return make_kernel([&simd, op](Lowering& lowering) {
      return lower_layer_norm(lowering, simd, op->axis, op->epsilon, true);
    });
  }
  if (const auto* op = node.op->as<RmsNorm>()) {
    return make_kernel([&simd, op](Lowering& lowering) {
      return lower_layer_norm(lowering, simd, op->axis, op->epsilon, false);
    });
  }
  if (const auto* op = node.op->as<GroupNorm>()) {
    return make_kernel([&simd, op](Lowering& lowering) { return lower_group_norm(lowering, simd, *op); });
  }
  return nullptr;
}

}  // namespace plait::cpu
