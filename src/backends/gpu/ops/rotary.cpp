// Rotary position embedding: by positions in one kernel, or by given angles as arithmetic on each pair.
#include "ops/nn/rotary.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/elementwise.hpp"
#include "ops/nn/rotary_by_angles.hpp"

namespace plait::gpu {
namespace {

bool lower_rotary(Lowering& lowering, const Routine& arithmetic, const RotaryByAngles& op) {
  const Shape shape = lowering.output_shape();
  const size_t last = shape.size() - 1;
  const Place in = lowering.input(RotaryByAngles::x).broadcast_to(shape);
  const Place cosines = lowering.input(RotaryByAngles::cosines),
              sines = lowering.input(RotaryByAngles::sines);
  const Place out = lowering.output(0, with_innermost(in.order(), last), Spacing::rows);
  const int64_t pairs = op.pairs(cosines.shape.back()), rest = shape.back() - 2 * pairs;
  if (rest > 0) lowering.copy(in.sliced(last, 2 * pairs, rest), out.sliced(last, 2 * pairs, rest));
  if (pairs == 0) return true;

  // `side` is 0 for the first element of each pair, and 1 for the second.
  const auto elements = [&](const Place& place, int64_t side) {
    return op.interleaved ? place.sliced(last, side, pairs, 2) : place.sliced(last, side * pairs, pairs);
  };
  const Place crossed = lowering.temporary(DataType::float32, elements(out, 0).shape, out.order());
  for (const int64_t side : {0, 1}) {
    const auto angles = [&](const Place& table) {
      return table.sliced(table.rank() - 1, op.has_both_halves ? side * pairs : 0, pairs);
    };
    using Activation = kernels::Activation;
    emit_arithmetic(lowering, arithmetic,
                    {parameters::apply_mul,
                     elements(in, 1 - side),
                     angles(sines),
                     {},
                     crossed,
                     Activation{side == 0 ? Activation::Kind::neg : Activation::Kind::none}});
    emit_arithmetic(
        lowering, arithmetic,
        {parameters::apply_mul, elements(in, side), angles(cosines), crossed, elements(out, side)});
  }
  return true;
}

bool lower_by_positions(Lowering& lowering, const Routine& routine, const Rotary& op,
                        const std::string& culprit) {
  const Place in = lowering.input(Rotary::x), cosines = dense_input(lowering, Rotary::cosines),
              sines = dense_input(lowering, Rotary::sines),
              positions = dense_input(lowering, Rotary::positions);
  const Place out = dense_output(lowering);
  parameters::Rotate step{.units = narrow(out.size()),
                          .steps = narrow(in.shape[1]),
                          .heads = narrow(in.shape[2]),
                          .size = narrow(in.shape[3]),
                          .pairs = narrow(cosines.shape[1]),
                          .table_rows = narrow(cosines.shape[0]),
                          .is_interleaved = op.interleaved ? 1 : 0,
                          .given = op.given == Rotary::Given::lasts ? parameters::given_lasts
                                   : positions.size() > 1           ? parameters::given_each
                                                                    : parameters::given_first,
                          .position_bytes = narrow(size_of(positions.type))};
  copy_steps(in, step.in_steps);
  lowering.emit("rotary", 0,
                routine.step(step, routine.groups_for(step.units),
                             {in, Operand::table(cosines), Operand::table(sines), positions, out}, &culprit));
  return true;
}

}  // namespace

KernelPtr compile_rotary(const Node& node, const Context& context) {
  if (const auto* op = node.op->as<Rotary>()) {
    return make_kernel(
        [routine = Routine(context, Source::rotate), op, culprit = node.label()](Lowering& lowering) {
          return lower_by_positions(lowering, routine, *op, culprit);
        });
  }
  const auto* op = node.op->as<RotaryByAngles>();
  if (op == nullptr) return nullptr;
  return make_kernel([arithmetic = Routine(context, Source::elementwise), op](Lowering& lowering) {
    return lower_rotary(lowering, arithmetic, *op);
  });
}

}  // namespace plait::gpu
