// Views, copies, gathers and resizing.
#include <cstring>

#include "backends/gpu/backend.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/generate.hpp"
#include "ops/nn/resize.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait::gpu {
namespace {

/// A gather as the kernel takes it. Both places are views with the output's axes, along which they stand
/// still where the other moves.
struct Picking {
  Place data, indices;
  Axes axes;               ///< of the data, which each list of indices addresses
  int64_t index_step = 0;  ///< within such a list
};

/// Puts `count` axes of size 1 in the place of the axes from `first` up to `last`.
Place with_unit_axes(Place place, size_t first, size_t last, size_t count) {
  for (size_t axis = first; axis < last; ++axis) {
    place.shape.erase(first);
    place.strides.erase(first);
  }
  for (size_t i = 0; i < count; ++i) {
    place.shape.insert(first, 1);
    place.strides.insert(first, 0);
  }
  return place;
}

Picking picking_for(const Op& op, const Place& data, const Place& indices) {
  if (const auto* gather = op.as<Gather>()) {
    const size_t axis = resolve_axis(gather->axis, data.rank());
    return {with_unit_axes(data, axis, axis + 1, indices.rank()),
            with_unit_axes(indices, indices.rank(), indices.rank(), data.rank() - axis - 1),
            {static_cast<int64_t>(axis)}};
  }
  if (const auto* gather = op.as<GatherElements>()) {
    const size_t axis = resolve_axis(gather->axis, data.rank());
    Place reached = data;
    reached.shape = indices.shape;
    return {with_unit_axes(reached, axis, axis + 1, 1), indices, {static_cast<int64_t>(axis)}};
  }
  const size_t first = op.as<GatherSlices>()->batch_axes, last = first + indices.shape.back();
  const size_t lists = indices.rank() - 1;
  return {with_unit_axes(data, first, last, lists - first),
          with_unit_axes(indices, lists, lists + 1, data.rank() - last), row_major(last).slice(first, last),
          indices.strides.back()};
}

class GatherKernel final : public Kernel {
 public:
  GatherKernel(const Node& node, const Context& context)
      : op_(*node.op), view_(compile_view(node)), routine_(context, Source::move), culprit_(node.label()) {}

  bool lower(Lowering& lowering) const override {
    if (view_ && view_->lower(lowering)) return true;
    const Place data = lowering.input(0), indices = lowering.input(1);
    const Place out = lowering.output(0, row_major(lowering.output_shape().size()), Spacing::rows);
    const Picking picking = picking_for(op_, data, indices);
    parameters::Move move{.walk = routine_.walk(out, {picking.data, picking.indices, out}),
                          .bytes = narrow(size_of(data.type)),
                          .depth = narrow(picking.axes.size()),
                          .index_bytes = narrow(size_of(indices.type)),
                          .index_step = narrow(picking.index_step)};
    for (size_t i = 0; i < picking.axes.size(); ++i) {
      move.sizes[i] = narrow(data.shape[picking.axes[i]]);
      move.steps[i] = narrow(data.strides[picking.axes[i]]);
    }
    lowering.emit("gather", 0,
                  routine_.step(move, routine_.groups_for(move.walk.units),
                                {Operand::table(data), indices, out}, &culprit_));
    return true;
  }

 private:
  const Op& op_;
  KernelPtr view_;
  Routine routine_;
  std::string culprit_;
};

bool lower_look_up(Lowering& lowering, const Routine& routine, const GatherBlocks& op,
                   const std::string& culprit) {
  const Place table = dense_input(lowering, GatherBlocks::table),
              indices = dense_input(lowering, GatherBlocks::indices),
              scales = dense_input(lowering, GatherBlocks::scales);
  const Place zeros =
      lowering.has(GatherBlocks::zeros) ? dense_input(lowering, GatherBlocks::zeros) : Place();
  const Place out = dense_output(lowering);
  const parameters::LookUp step{.units = narrow(out.size()),
                                .width = narrow(out.shape.back()),
                                .rows_of_a_pick = narrow(out.size() / indices.size() / out.shape.back()),
                                .choices = narrow(table.shape[0]),
                                .index_bytes = narrow(size_of(indices.type)),
                                .bits = narrow(op.format.bits),
                                .block = narrow(op.format.block)};
  lowering.emit(
      "lookup", 0,
      routine.step(step, routine.groups_for(step.units),
                   {Operand::table(table), indices, Operand::table(scales), Operand::table(zeros), out},
                   &culprit));
  return true;
}

bool lower_constant_of_shape(Lowering& lowering, const ConstantOfShape& op) {
  const Tensor value(op.value ? op.value.type() : DataType::float32, {});
  std::memset(value.data(), 0, value.bytes());
  if (op.value) std::memcpy(value.data(), op.value.data(), value.bytes());
  lowering.alias(0, lowering.constant(value).broadcast_to(lowering.output_shape()));
  return true;
}

/// A place with one Blend for each position along `axis`, which broadcasts along the others.
Place blends_for(Lowering& lowering, const Resize& op, const PerAxis<ResizeAxis>& axes, size_t axis) {
  const int64_t count = axes[axis].output;
  const Tensor table(DataType::uint8, {count, sizeof(parameters::Blend)});
  for (int64_t position = 0; position < count; ++position) {
    const Resize::Neighbours from = op.neighbours(axes[axis], position);
    static_cast<parameters::Blend*>(table.data())[position] = {narrow(from.low), narrow(from.high),
                                                               static_cast<float>(from.high_weight)};
  }
  return with_unit_axes({lowering.constant(table).address, table.type(), {count}, {1}}, 1, 1,
                        axes.size() - axis - 1);
}

/// One axis at a time, which nearest and linear sampling allow.
bool lower_resize(Lowering& lowering, const Routine& routine, const Resize& op) {
  Place in = lowering.input(0);
  Tensor lists[2];
  for (size_t i = 0; i < 2; ++i) {
    if (lowering.has(2 + i) && !product(lowering.facts()[2 + i]->shape).is(0))
      lists[i] = known_elements(*lowering.facts()[2 + i]);
  }
  const PerAxis<ResizeAxis> axes = op.resolve(in.shape, view_of(lists[0]), view_of(lists[1]));
  auto left =
      std::count_if(axes.begin(), axes.end(), [](const ResizeAxis& axis) { return !axis.is_identity(); });
  if (left == 0) lowering.alias(0, in);
  const Order order = in.order();
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis].is_identity()) continue;
    Shape shape = in.shape;
    shape[axis] = axes[axis].output;
    const Place out =
        --left == 0 ? lowering.output(0, order, Spacing::rows) : lowering.temporary(in.type, shape, order);
    const Place blends = blends_for(lowering, op, axes, axis);
    const parameters::Resample step{routine.walk(out, {in.sliced(axis, 0, 1), blends, out}),
                                    narrow(in.strides[axis])};
    lowering.emit("resize", 0, routine.step(step, routine.groups_for(step.walk.units), {in, blends, out}));
    in = out;
  }
  return true;
}

}  // namespace

KernelPtr compile_movement(const Node& node, const Context& context) {
  const Op& op = *node.op;
  if (op.as<Gather>() != nullptr || op.as<GatherElements>() != nullptr || op.as<GatherSlices>() != nullptr)
    return std::make_unique<GatherKernel>(node, context);
  if (const auto* blocks = op.as<GatherBlocks>()) {
    return make_kernel(
        [routine = Routine(context, Source::look_up), blocks, culprit = node.label()](Lowering& lowering) {
          return lower_look_up(lowering, routine, *blocks, culprit);
        });
  }
  if (const auto* fill = op.as<ConstantOfShape>())
    return make_kernel([fill](Lowering& lowering) { return lower_constant_of_shape(lowering, *fill); });
  if (const auto* resize = op.as<Resize>()) {
    return make_kernel([routine = Routine(context, Source::resample), resize](Lowering& lowering) {
      return lower_resize(lowering, routine, *resize);
    });
  }
  if (KernelPtr pad = compile_pad(node)) return pad;
  return compile_view(node);
}

Copier make_copier(const Context& context) {
  return [routine = Routine(context, Source::move)](const Place& from, const Place& to) {
    const parameters::Move move{.walk = routine.walk(to, {from, {}, to}), .bytes = narrow(size_of(to.type))};
    return routine.step(move, routine.groups_for(move.walk.units), {from, {}, to});
  };
}

}  // namespace plait::gpu
