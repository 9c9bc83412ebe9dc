#include "backends/gpu/ops/product.hpp"

#include "backends/gpu/ops/elementwise.hpp"
#include "base/checked.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

/// On a CPU, about this many rows share each reading of a panel, and stay in L2 from panel to panel.
constexpr int64_t most_block_rows = 60;

/// [rows..., columns] in `order`, as [rows, columns]; if the rows are evenly spaced.
std::optional<Place> as_matrix(const Place& place, const Order& order) {
  const int64_t columns = place.shape[order.back()];
  return place.permuted(order).reshaped({place.size() / columns, columns});
}

int64_t depth_of(const parameters::Product& product) {
  return int64_t{product.left.height.taps} * product.left.width.taps * product.left.channels;
}

/// Where a GPU would have idle units, each tile's depth is split so that every unit gets about two groups.
int64_t part_depth_for(const parameters::Product& product, const Routine& routine) {
  constexpr int64_t least_depth = 128;
  const int64_t depth = depth_of(product), units = routine.compute_units();
  if (routine.source() == Source::thin) {
    // Memory limits it, so more groups are better. The rows do not count, so that a token's bits do not
    // depend on how many share its run. A work-item's sum stays within 2,048 terms.
    const int64_t parts = std::max<int64_t>(4 * units / product.panels, 1);
    return std::clamp<int64_t>(round_up(ceil_div(depth, parts), 256), 1024, 16384);
  }
  if (routine.variant().side == 1 || product.groups >= units || depth < 2 * least_depth) return depth;
  return std::max(least_depth, round_up(ceil_div(depth, 2 * units / product.groups), 32));
}

}  // namespace

Place batch_of(const Place& matrices) {
  const size_t rank = std::max<size_t>(matrices.rank(), 2) - 2;
  return {matrices.address, matrices.type, matrices.shape.slice(0, rank), matrices.strides.slice(0, rank)};
}

Place pack(Lowering& lowering, const Routine& routine, const Place& matrices, int64_t panel) {
  const Place batch = batch_of(matrices);
  const int64_t depth = matrices.shape[batch.rank()], columns = matrices.shape.back();
  Shape shape = batch.shape;
  shape.push_back(1);
  shape.push_back(checked_multiply(depth, round_up(columns, panel)));
  const Place panels = lowering.temporary(DataType::float32, shape, row_major(shape.size()));
  const parameters::Pack step{.batch = nest_over(batch.shape, row_major(batch.rank()), {batch}),
                              .depth = narrow(depth),
                              .columns = narrow(columns),
                              .depth_step = narrow(matrices.strides[batch.rank()]),
                              .column_step = narrow(matrices.strides.back()),
                              .panel_vectors = routine.vectors_in(panel),
                              .panels = narrow(ceil_div(columns, panel)),
                              .units = routine.vectors_in(panels.size())};
  lowering.emit("pack", 0, routine.step(step, routine.groups_for(step.units), {matrices, panels}));
  return panels;
}

parameters::Epilogue Target::epilogue() const {
  const size_t rows = out.rank() - 2;
  return {.scale = scale,
          .fill = fill.value_or(std::numeric_limits<float>::quiet_NaN()),
          .residual_row_step = residual.address ? narrow(residual.strides[rows]) : 0,
          .residual_column_step = residual.address ? narrow(residual.strides.back()) : 0,
          .out_row_step = narrow(out.strides[rows]),
          .activation = to_parameters(activation)};
}

Target Target::viewed(const Order& order, const Shape& shape) const {
  Target result = *this;
  for (Place* place : {&result.out, &result.residual}) {
    if (place->address) *place = place->permuted(order).reshaped(shape).value();
  }
  return result;
}

std::optional<Routine> arithmetic_for(const Node& node, const Context& context) {
  if (node.input(Fused::residual) == nullptr && node.input(Fused::input_scale) == nullptr)
    return std::nullopt;
  return Routine(context, Source::elementwise);
}

void finish(Lowering& lowering, const std::optional<Routine>& arithmetic,
            const kernels::Activation& activation, const Shape& core_shape, const Order& order,
            FunctionRef<void(const Target&)> emit_core) {
  const Shape shape = lowering.output_shape();
  Place residual = optional_input(lowering, Fused::residual);
  if (residual.address) residual = residual.broadcast_to(shape);
  const bool widens = shape != core_shape;
  const Place core = widens ? lowering.temporary(DataType::float32, core_shape, order)
                            : lowering.output(0, order, Spacing::rows);
  if (!widens && (!residual.address || as_matrix(residual, order)))
    return emit_core({core, residual, activation});
  emit_core({core});
  const Place out = widens ? lowering.output(0, core.broadcast_to(shape).order(), Spacing::rows) : core;
  emit_arithmetic(lowering, arithmetic.value(), {parameters::apply_add, core, residual, {}, out, activation});
}

parameters::Images plain_rows(int64_t rows, int64_t depth, int64_t row_step) {
  const auto line = [](int size, int step) { return parameters::Slide{size, size, 1, 1, 1, 0, 0, step}; };
  return {.height = line(1, 0), .width = line(narrow(rows), narrow(row_step)), .channels = narrow(depth)};
}

void cut_into_tiles(parameters::Product& product, const Routine& routine, int64_t batches) {
  const Variant& variant = routine.variant();
  const int64_t tile_rows = (routine.source() == Source::thin ? 1 : variant.side) * variant.rows;
  const int64_t tiles = ceil_div(product.rows, tile_rows);
  const int64_t block_tiles =
      variant.side > 1 ? 1 : ceil_div(tiles, ceil_div(tiles, most_block_rows / tile_rows));
  product.block_rows = narrow(block_tiles * tile_rows);
  product.blocks = narrow(ceil_div(tiles, block_tiles));
  product.panels = narrow(ceil_div(product.columns, variant.panel()));
  product.groups = narrow(batches * product.blocks * product.panels);
}

std::vector<parameters::Product> stages_of(parameters::Product product, int64_t part_depth) {
  const int64_t depth = depth_of(product);
  product.part_depth = narrow(part_depth);
  if (part_depth >= depth) return {product};
  product.parts = narrow(ceil_div(depth, part_depth));
  product.stage = parameters::add_parts;
  parameters::Product first = product;
  first.stage = parameters::sum_parts;
  first.groups *= first.parts;
  return {first, product};
}

int64_t floats_for_parts(const parameters::Product& first, const Variant& variant) {
  return int64_t{first.groups} * first.block_rows * variant.panel();
}

void emit_product(Lowering& lowering, const Routine& routine, std::string_view name,
                  const ProductStep& step) {
  const Target& target = step.target;
  if (target.out.size() == 0) return;
  const Place batch = batch_of(target.out);
  parameters::Product product{
      .batch = nest_over(batch.shape, row_major(batch.rank()),
                         {step.left_batch, step.right_batch, batch_of(target.residual), batch}),
      .left = step.rows,
      .is_plain = step.is_plain ? 1 : 0,
      .rows = narrow(target.out.shape[batch.rank()]),
      .columns = narrow(target.out.shape.back()),
      .epilogue = target.epilogue()};
  product.right =
      step.panels.value_or(parameters::Panels{narrow(depth_of(product) * routine.variant().panel())});
  cut_into_tiles(product, routine, batch.size());
  const std::vector<parameters::Product> stages = stages_of(product, part_depth_for(product, routine));
  Place parts;
  if (stages.size() > 1)
    parts = lowering.temporary(DataType::float32, {floats_for_parts(stages.front(), routine.variant())}, {0});
  for (const parameters::Product& stage : stages) {
    const bool adds = stage.stage == parameters::add_parts;
    const double flops = adds ? 0 : 2 * static_cast<double>(depth_of(product) * target.out.size());
    lowering.emit(
        adds ? "add_parts" : name, flops,
        routine.step(stage, stage.groups,
                     {step.left, step.right, step.bias, target.residual, target.out, parts}, nullptr, flops));
  }
}

}  // namespace plait::gpu
