// Attention in one step.
#include "kernels/attention/attention.hpp"

#include "backends/common/heads.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/stacks.hpp"
#include "kernels/attention/thin_attention.hpp"
#include "kernels/attention/windowed_attention.hpp"

namespace plait::cpu {
namespace {

/// The list's address, and its stride along the first axis of the output.
std::pair<Address, int64_t> list_by_sample(Lowering& lowering, size_t index) {
  if (!lowering.has(index)) return {};
  const Place list = lowering.input(index, {0}, Spacing::dense);
  return {list.address, list.size() > 1 ? 1 : 0};
}

kernels::AttentionLayout::Window kernel_window(const KeyWindow& window) {
  constexpr int64_t unbounded = kernels::AttentionLayout::Window::unbounded;
  return {std::min(window.before.value_or(unbounded), unbounded),
          std::min(window.after.value_or(unbounded), unbounded)};
}

/// A mask that is the same for all of a query's keys is written out for each.
Place mask_rows(Lowering& lowering, const Shape& scores) {
  Place mask = lowering.input(DotProductAttention::mask).broadcast_to(scores);
  if (mask.strides.back() != 0 || scores.back() == 1)
    return with_whole_rows(lowering, DotProductAttention::mask).broadcast_to(scores);
  for (size_t axis = 0; axis + 1 < mask.rank(); ++axis) {
    if (mask.strides[axis] == 0) mask.shape[axis] = 1;
  }
  return copied(lowering, mask, row_major(mask.rank())).broadcast_to(scores);
}

bool lower_attention(Lowering& lowering, const kernels::Machine& machine, const DotProductAttention& op) {
  using Op = DotProductAttention;
  const auto facts = lowering.facts();
  const Shape shape = lowering.output_shape();
  Shape score_shape = shape;
  score_shape.back() = facts[Op::values]->dim(-2).value();
  // Left to the reference: empty sums, and a single key that a mask or the values widen.
  if (facts[Op::queries]->shape.back().is(0) || score_shape.back() == 0 ||
      !facts[Op::keys]->shape.back().is(score_shape.back()))
    return false;
  const bool masked = lowering.has(Op::mask);

  const HeadGroups groups(lowering, op);
  const Place queries =
      groups.split(stacked(with_whole_rows(lowering, Op::queries), shape.slice(0, shape.size() - 2)));
  const size_t batch_rank = queries.rank() - 2;
  const Shape leading = queries.shape.slice(0, batch_rank);
  const Place keys = stacked(groups.split(lowering.input(Op::keys)), leading);
  const Place values = stacked(groups.split(lowering.input(Op::values)), leading);
  const Place mask =
      masked ? groups.split(mask_rows(lowering, score_shape)) : Place{.strides = Strides(queries.rank())};
  const auto starts = list_by_sample(lowering, Op::starts), ends = list_by_sample(lowering, Op::ends);
  const Place out = groups.output(lowering);

  kernels::AttentionLayout layout{
      .queries = out.shape[batch_rank],
      .keys = matrix_of(keys),
      .values = matrix_of(values),
      .query_stride = queries.shape[batch_rank] > 1 ? queries.strides[batch_rank] : 0,
      .mask_stride = mask.strides[batch_rank],
      .out_stride = out.strides[batch_rank],
      .scale = op.scale,
      .cap = op.cap,
      .nan_to_zero = op.nan_to_zero,
      .fill = op.fill};
  if (lowering.has(Op::starts)) layout.window = kernel_window(op.window);
  for (size_t axis = 0; axis < batch_rank; ++axis) {
    layout.groups.add(leading[axis],
                      {queries.strides[axis], keys.strides[axis], values.strides[axis], mask.strides[axis],
                       out.strides[axis], axis == 0 ? starts.second : 0, axis == 0 ? ends.second : 0});
  }
  layout.find_members();

  const std::array at{queries.address, keys.address, values.address, mask.address,
                      out.address,     starts.first, ends.first};
  const auto emit = [&](const auto& attention, std::string_view name) {
    lowering.reserve_scratch(attention.scratch_bytes());
    lowering.emit(name, layout.flops(), [attention, at](const Frame& frame) {
      attention.run(frame.parallel, {frame.at(at[0]), frame.at(at[1]), frame.at(at[2]), frame.at(at[3]),
                                     frame.at(at[4]), frame.at<int64_t>(at[5]), frame.at<int64_t>(at[6])});
    });
  };
  if (kernels::ThinAttention::takes(layout)) {
    emit(kernels::ThinAttention(machine, layout), "attention");
  } else if (layout.window) {
    emit(kernels::WindowedAttention(machine, layout), "attention");
  } else {
    const kernels::Attention attention(machine, layout);
    emit(attention, attention.takes_pieces() ? "attention.pieces" : "attention");
  }
  return true;
}

}  // namespace

KernelPtr compile_attention(const Node& node, const Context& context) {
  const auto* op = node.op->as<DotProductAttention>();
  if (op == nullptr) return nullptr;
  return make_kernel([machine = context.machine, op](Lowering& lowering) {
    return lower_attention(lowering, machine.with_threads(lowering.threads()), *op);
  });
}

}  // namespace plait::cpu
