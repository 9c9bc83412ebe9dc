#include "plan/kept/unplanned.hpp"

#include "backends/common/fused.hpp"
#include "ops/math/binary.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using FusedArithmetic = kernels::Elementwise::Op;

void multiply_and_add(const Arguments& node) {
  const TensorView &x = node.input(Fused::x), &factor = node.input(Fused::operand),
                   &addend = node.input(Fused::addend), &y = node.output();
  const Walk walk(y.shape, {stretched(x.shape, y.shape), stretched(factor.shape, y.shape),
                            stretched(addend.shape, y.shape)});
  walk.for_each_element([&](int64_t index, const Walk::Offsets& at) {
    y.as<float>()[index] = x.as<float>()[at[0]] * factor.as<float>()[at[1]] + addend.as<float>()[at[2]];
  });
}

}  // namespace

bool can_compute_unplanned(const Node& node) {
  const Fused* fused = fused_with<FusedArithmetic>(node);
  if (fused == nullptr) return node.op->is_foldable();
  const auto is_omitted = [&](size_t index) { return node.input(index) == nullptr; };
  return !fused->activation && !fused->input_activation && is_omitted(Fused::residual) &&
         is_omitted(Fused::input_scale) && is_omitted(Fused::input_shift);
}

void compute_unplanned(const Node& node, const Arguments& arguments) {
  const Fused* fused = fused_with<FusedArithmetic>(node);
  if (fused == nullptr) return node.op->compute(arguments);
  const auto compute = [&](Binary::Kind kind) {
    Binary(kind).compute({arguments.inputs.first(2), arguments.outputs});
  };
  switch (std::get<FusedArithmetic>(fused->core)) {
    case FusedArithmetic::add:
      return compute(Binary::Kind::add);
    case FusedArithmetic::sub:
      return compute(Binary::Kind::sub);
    case FusedArithmetic::mul:
      return compute(Binary::Kind::mul);
    case FusedArithmetic::div:
      return compute(Binary::Kind::div);
    case FusedArithmetic::max:
      return compute(Binary::Kind::max);
    case FusedArithmetic::min:
      return compute(Binary::Kind::min);
    case FusedArithmetic::prelu:
      return compute(Binary::Kind::prelu);
    case FusedArithmetic::multiply_add:
      return multiply_and_add(arguments);
  }
}

}  // namespace plait
