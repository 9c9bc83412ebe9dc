// Attention: as one kernel, or as two products with a softmax between them.
#include <limits>

#include "backends/common/heads.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/multiplier.hpp"
#include "backends/gpu/ops/rows.hpp"
#include "backends/gpu/port.hpp"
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
  copy_steps(mask, step.mask_steps);
  lowering.emit("hide_keys", 0,
                routine.step(step, routine.groups_for(step.units), {scores, mask, starts, ends}));
}

/// The shape of the scores, and the mask with that shape if there is one.
std::pair<Shape, Place> scores_and_mask(Lowering& lowering, const Place& values) {
  Shape shape = lowering.output_shape();
  shape.back() = values.shape[values.rank() - 2];
  const Place mask = optional_input(lowering, DotProductAttention::mask);
  return {shape, mask.address ? mask.broadcast_to(shape) : mask};
}

/// `window` is set for windowed attention.
bool lower_in_steps(Lowering& lowering, const Multiplier& multiplier, const Routine& softmax,
                    const std::optional<Routine>& window, const DotProductAttention& op) {
  const HeadGroups groups(lowering, op);
  const Place values = groups.split(lowering.input(2));
  const auto [shape, mask] = scores_and_mask(lowering, values);
  const Place scores = lowering.temporary(DataType::float32, shape, row_major(shape.size()));
  multiplier.emit(lowering, groups.split(lowering.input(0)), groups.split(lowering.input(1)),
                  {.out = groups.split(scores),
                   .residual = mask.address && !window ? groups.split(mask) : Place(),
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
  Place mask = scores_and_mask(lowering, values).second;
  if (mask.address) mask = groups.split(mask);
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
  copy_steps(queries, step.query_steps);
  copy_steps(keys, step.key_steps);
  copy_steps(values, step.value_steps);
  copy_steps(mask, step.mask_steps);
  copy_steps(out, step.out_steps);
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
