// Softmax, normalisation layers and reductions: the kernels in which a work-group shares a sum.
#include "backends/gpu/ops/rows.hpp"

#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/elementwise.hpp"
#include "ops/math/reduce.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/pool.hpp"

namespace plait::gpu {
namespace {

using namespace parameters;

bool lower_softmax(Lowering& lowering, const Routine& routine, const Softmax& op) {
  const Place in = lowering.input(0);
  emit_rows(lowering, routine,
            {.function = op.logarithm ? rows_log_softmax : rows_softmax,
             .axis = resolve_axis(op.axis, in.rank()),
             .in = in,
             .out = lowering.output(0, in.order(), Spacing::rows)});
  return true;
}

bool lower_norm(Lowering& lowering, const Routine& routine, int function, int64_t first_axis, float epsilon) {
  const Place in = lowering.input(0);
  const size_t axis = resolve_axis(first_axis, in.rank());
  Shape rows = in.shape.slice(0, axis);
  rows.push_back(element_count(in.shape.slice(axis, in.rank())));
  const auto as_rows = [&](size_t input) {
    return lowering.has(input) ? reshaped(lowering, lowering.input(input).broadcast_to(in.shape), rows)
                               : Place();
  };
  const Place out = axis + 1 == in.rank()
                        ? lowering.output(0, with_innermost(in.order(), axis), Spacing::rows)
                        : lowering.output(0, row_major(in.rank()), Spacing::dense);
  emit_rows(lowering, routine,
            {function, epsilon, axis, as_rows(0), as_rows(1), as_rows(2), out.reshaped(rows).value()});
  return true;
}

/// Standardises each group, and then scales each channel.
bool lower_group_norm(Lowering& lowering, const Routine& norm, const Routine& arithmetic,
                      const GroupNorm& op) {
  const Place in = lowering.input(0);
  const int64_t count = in.shape[0] * (op.groups == 0 ? in.shape[1] : op.groups);
  const Shape rows{count, in.size() / count};
  const Place out = lowering.output(0, row_major(in.rank()), Spacing::dense);
  emit_rows(
      lowering, norm,
      {rows_layer_norm, op.epsilon, 1, reshaped(lowering, in, rows), {}, {}, out.reshaped(rows).value()});
  Shape channels(in.rank() - 1, 1);
  channels[0] = in.shape[1];
  emit_arithmetic(lowering, arithmetic,
                  {apply_mul, out, reshaped(lowering, lowering.input(1), channels),
                   reshaped(lowering, lowering.input(2), channels), out});
  return true;
}

parameters::Reduce parameters_for(plait::Reduce::Kind kind) {
  using enum plait::Reduce::Kind;
  return {.take = kind == l1                         ? take_magnitude
                  : kind == l2 || kind == sum_square ? take_square
                                                     : take_value,
          .fold = kind == max    ? fold_max
                  : kind == min  ? fold_min
                  : kind == prod ? fold_product
                                 : fold_sum,
          .give = kind == mean      ? give_mean
                  : kind == l2      ? give_root
                  : kind == log_sum ? give_logarithm
                                    : give_total};
}

bool lower_reduce(Lowering& lowering, const Routine& routine, plait::Reduce::Kind kind,
                  const PerAxis<bool>& reduced) {
  Place in = lowering.input(0);
  Shape kept = in.shape, folded = in.shape;
  for (size_t axis = 0; axis < in.rank(); ++axis) (reduced[axis] ? kept : folded)[axis] = 1;
  const auto loops_over = [&](const Shape& shape, const Place& other) {
    return nest_over(shape, in.order(), {{in.address, in.type, shape, in.strides}, other});
  };
  parameters::Reduce step = parameters_for(kind);
  step.count = narrow(element_count(folded));
  if (step.count > 0 && loops_over(folded, {}).rank > 1) {
    // The kernel needs the elements of each output evenly spaced.
    Order order = in.order();
    std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return reduced[axis]; });
    in = lowering.input(0, order, Spacing::dense);
  }
  step.step = loops_over(folded, {}).steps[0][0];
  const Place out = lowering.temporary(in.type, kept, in.order());
  lowering.alias(0, out.reshaped(lowering.output_shape()).value());

  const Nest outputs = loops_over(kept, out);
  if (routine.source() == Source::sum_integers) {
    const SumIntegers sum{outputs, narrow(out.size()), step.count, step.step, narrow(size_of(in.type))};
    lowering.emit("reduce", 0, routine.step(sum, sum.outputs, {in, out}));
    return true;
  }
  step.is_along = step.step == 1 || outputs.rank == 0 ? 1 : 0;
  step.walk = step.is_along != 0
                  ? Walk{.rows = outputs, .columns = 1, .vectors = 1, .units = narrow(out.size())}
                  : routine.walk(outputs);
  lowering.emit("reduce", 0, routine.step(step, step.walk.units, {in, out}));
  return true;
}

}  // namespace

void emit_rows(Lowering& lowering, const Routine& routine, const RowsStep& on) {
  if (on.out.size() == 0) return;
  const auto line = [&](const Place& place) { return place.address ? place.sliced(on.axis, 0, 1) : place; };
  const auto step_of = [&](const Place& place) { return place.address ? narrow(place.strides[on.axis]) : 0; };
  const Place first = line(on.out);
  const Normalize step{
      .walk = {.rows = nest_over(first.shape, on.out.order(),
                                 {line(on.in), line(on.scale), line(on.bias), first}),
               .columns = narrow(on.out.shape[on.axis]),
               .steps = {step_of(on.in), step_of(on.scale), step_of(on.bias), step_of(on.out)}},
      .rows = narrow(first.size()),
      .function = on.function,
      .epsilon = on.epsilon};
  lowering.emit(on.function == rows_layer_norm || on.function == rows_rms_norm ? "norm" : "softmax", 0,
                routine.step(step, step.rows, {on.in, on.scale, on.bias, on.out}));
}

KernelPtr compile_rows(const Node& node, const Context& context) {
  if (const auto* op = node.op->as<Softmax>()) {
    return make_kernel([routine = Routine(context, Source::softmax), op](Lowering& lowering) {
      return lower_softmax(lowering, routine, *op);
    });
  }
  const auto norm = [&](int function, int64_t axis, float epsilon) {
    return make_kernel([=, routine = Routine(context, Source::norm)](Lowering& lowering) {
      return lower_norm(lowering, routine, function, axis, epsilon);
    });
  };
  if (const auto* op = node.op->as<LayerNorm>()) return norm(rows_layer_norm, op->axis, op->epsilon);
  if (const auto* op = node.op->as<RmsNorm>()) return norm(rows_rms_norm, op->axis, op->epsilon);
  if (const auto* op = node.op->as<GroupNorm>()) {
    return make_kernel(
        [rows = Routine(context, Source::norm), arithmetic = Routine(context, Source::elementwise),
         op](Lowering& lowering) { return lower_group_norm(lowering, rows, arithmetic, *op); });
  }
  if (const auto* op = node.op->as<plait::Reduce>()) {
    const Source source =
        node.output()->fact.type == DataType::float32 ? Source::reduce : Source::sum_integers;
    return make_kernel([routine = Routine(context, source), op](Lowering& lowering) {
      const auto axes =
          lowering.has(1) ? lowering.facts()[1]->known_integers().value() : std::vector<int64_t>();
      return lower_reduce(lowering, routine, op->kind, op->reduced_axes(axes, lowering.facts()[0]->rank()));
    });
  }
  const auto* pool = node.op->as<Pooling>();
  if (pool == nullptr || !pool->global) return nullptr;
  const auto kind = pool->kind == Pooling::Kind::max ? plait::Reduce::Kind::max : plait::Reduce::Kind::mean;
  return make_kernel([routine = Routine(context, Source::reduce), kind](Lowering& lowering) {
    PerAxis<bool> spatial(lowering.facts()[0]->rank(), true);
    spatial[0] = spatial[1] = false;
    return lower_reduce(lowering, routine, kind, spatial);
  });
}

}  // namespace plait::gpu
