// Attention: as one kernel, or as two products with a softmax between them.
#include <limits>

#include "backends/common/heads.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/multiplier.hpp"
#include "backends/gpu/port.hpp"
#include "backends/gpu/rows.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

int bound(std::optional<int64_t> size) { return size && *size < INT32_MAX ? narrow(*size) : -1; }

int softmax_for(const DotProductAttention& op, bool is_windowed) {
  return op.nan_to_zero ? parameters::rows_softmax_without_nan
         : is_windowed  ? parameters::rows_softmax_or_zeros
                        : parameters::rows_softmax;
}

void emit_hiding(Lowering& lowering, const Routine& routine, const DotProductAttention& op,
                 const Place& scores, const Place& mask) {
  const Place starts = lowering.input(DotProductAttention::starts),
              ends = optional_input(lowering, DotProductAttention::ends);
  const auto step_of = [](const Place& list) {
    return list.address && list.size() > 1 ? narrow(list.strides[0]) : 0;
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
bool lower_in_steps(Lowering& lowering, const Multiplier& multiplier, const Routine& softmax,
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
  if (window && scores.size() > 0) emit_hiding(lowering, *window, op, scores, mask);
  emit_rows(lowering, softmax,
            {.function = softmax_for(op, window.has_value()),
             .axis = scores.rank() - 1,
             .in = scores,
             .out = scores});
  multiplier.emit(lowering, groups.split(scores), values, {groups.output(lowering)});
  return true;
}

/// A list with one entry for each sample, or for all, as a tensor of that rank.
Place by_sample(Place list, size_t rank) {
  while (list.address && list.rank() < rank) {
    list.shape.push_back(1);
    list.strides.push_back(0);
  }
  return list;
}

bool lower_whole(Lowering& lowering, const Routine& routine, const DotProductAttention& op) {
  const HeadGroups groups(lowering, op);
  const Place values = groups.split(lowering.input(DotProductAttention::values)),
              out = groups.output(lowering);
  const Place batch = batch_of(out), given_keys = groups.split(lowering.input(DotProductAttention::keys));
  const int64_t rows = out.shape[batch.rank()], length = values.shape[values.rank() - 2],
                depth = given_keys.shape[given_keys.rank() - 2];
  const auto widened = [&](const Place& place, int64_t height, int64_t width) {
    Shape shape = batch.shape;
    shape.push_back(height);
    shape.push_back(width);
    return place.broadcast_to(shape);
  };
  const Place queries = widened(groups.split(lowering.input(DotProductAttention::queries)), rows, depth);
  const Place keys = widened(given_keys, depth, length);
  Shape scores = lowering.output_shape();
  scores.back() = length;
  const Place mask = lowering.has(DotProductAttention::mask)
                         ? groups.split(lowering.input(DotProductAttention::mask).broadcast_to(scores))
                         : Place();
  const Place starts = by_sample(optional_input(lowering, DotProductAttention::starts), batch.rank());
  const Place ends = by_sample(optional_input(lowering, DotProductAttention::ends), batch.rank());

  const bool is_windowed = lowering.has(DotProductAttention::starts);
  const Order order = row_major(batch.rank());
  parameters::Attention step{
      .batch = nest_over(batch.shape, order, {batch_of(queries), batch_of(keys), batch_of(values), batch}),
      .mask_batch = nest_over(batch.shape, order, {batch_of(mask), starts, ends}),
      .queries = narrow(rows),
      .keys = narrow(length),
      .depth = narrow(depth),
      .columns = narrow(out.shape.back()),
      .function = softmax_for(op, is_windowed),
      .before = bound(op.window.before),
      .after = bound(op.window.after),
      .scale = op.scale,
      .cap = op.cap,
      .fill = op.fill && !is_windowed ? *op.fill : std::numeric_limits<float>::quiet_NaN()};
  for (const auto& [place, steps] : {std::pair{&queries, step.query_steps},
                                     {&keys, step.key_steps},
                                     {&values, step.value_steps},
                                     {&mask, step.mask_steps},
                                     {&out, step.out_steps}}) {
    for (size_t i = 0; place->address && i < 2; ++i) {
      const size_t axis = place->rank() - 2 + i;
      steps[i] = place->shape[axis] > 1 ? narrow(place->strides[axis]) : 0;
    }
  }
  cut_into_tiles(step, routine.variant(), batch.size());
  const double flops = 2 * static_cast<double>(batch.size() * rows) * static_cast<double>(length) *
                       static_cast<double>(depth * step.strips + step.columns);
  lowering.emit(
      "attention", flops,
      routine.step(step, step.groups, {queries, keys, values, mask, starts, ends, out}, nullptr, flops));
  return true;
}

}  // namespace

void cut_into_tiles(parameters::Attention& attention, const Variant& variant, int64_t batches) {
  attention.tiles = narrow(ceil_div(attention.queries, variant.side * variant.rows));
  attention.strips = narrow(ceil_div(attention.columns, parameters::attention_panels * variant.panel()));
  attention.groups = narrow(batches * attention.tiles * attention.strips);
}

KernelPtr compile_attention(const Node& node, const Context& context) {
  const auto* op = node.op->as<DotProductAttention>();
  if (op == nullptr) return nullptr;
  if (context.traits.fuses_attention) {
    return make_kernel([routine = Routine(context, Source::attention), op](Lowering& lowering) {
      return lower_whole(lowering, routine, *op);
    });
  }
  std::optional<Routine> window;
  if (node.input(DotProductAttention::starts) != nullptr) window.emplace(context, Source::hide_keys);
  return make_kernel(
      [multiplier = Multiplier(context), softmax = Routine(context, Source::softmax), window,
       op](Lowering& lowering) { return lower_in_steps(lowering, multiplier, softmax, window, *op); });
}

}  // namespace plait::gpu
