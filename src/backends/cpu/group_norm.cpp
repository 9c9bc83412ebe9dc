// GroupNormalization and InstanceNormalization, in the layout that the input has.
#include "kernels/rows/group_norm.hpp"

#include "backends/cpu/context.hpp"
#include "ops/nn/normalization.hpp"

namespace plait::cpu {
namespace {

bool lower_group_norm(Lowering& lowering, const kernels::Inner& inner, const GroupNorm& op) {
  const Place given = lowering.input(0);
  const int64_t images = given.shape[0], channels = given.shape[1];
  const bool is_last = channels > 1 && given.strides[1] == 1;
  const Order order = is_last ? channels_last(given.rank()) : row_major(given.rank());
  const kernels::GroupNormalizer norm(inner, {.images = images,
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
    norm.run(frame.workforce,
             {frame.at(at[0]), frame.at(at[1]), frame.at(at[2]), frame.at(at[3]), frame.at(at[4])});
  });
  return true;
}

}  // namespace

KernelPtr compile_group_norm(const Node& node, const Context& context) {
  const auto* op = node.op->as<GroupNorm>();
  if (op == nullptr) return nullptr;
  return make_kernel([&inner = *context.machine.inner, op](Lowering& lowering) {
    return lower_group_norm(lowering, inner, *op);
  });
}

}  // namespace plait::cpu
