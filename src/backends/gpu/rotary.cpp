// Rotary position embedding, as arithmetic on the two elements of each pair.
#include "backends/gpu/backend.hpp"
#include "backends/gpu/elementwise.hpp"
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

}  // namespace

KernelPtr compile_rotary(const Node& node, const Context& context) {
  const auto* op = node.op->as<RotaryByAngles>();
  if (op == nullptr) return nullptr;
  return make_kernel([arithmetic = Routine(context, Source::elementwise), op](Lowering& lowering) {
    return lower_rotary(lowering, arithmetic, *op);
  });
}

}  // namespace plait::gpu
