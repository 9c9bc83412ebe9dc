// Transposed convolution in one or two dimensions.
#include "kernels/conv/conv_transpose.hpp"

#include "backends/common/slides.hpp"
#include "backends/cpu/conv.hpp"
#include "backends/cpu/product.hpp"

namespace plait::cpu {
namespace {

void emit_transposed(Lowering& lowering, const kernels::Machine& machine, const Fused& op,
                     const Shape& filters, PackedAt weights, PackedAt bias) {
  const auto& attributes = std::get<ConvTranspose>(op.core);
  const Order order = channels_last(filters.size());
  const Place x = lowering.input(Fused::x, order, Spacing::rows);
  Shape shape = x.shape;
  shape[1] = attributes.groups * filters[1];
  kernels::ConvSize size{shape[0], attributes.groups, filters[0] / attributes.groups, filters[1]};
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const kernels::Slide slide = slide_of(attributes.resolve(axis - 2, x.shape[axis], filters[axis]));
    (axis + 1 < shape.size() ? size.height : size.width) = slide;
    shape[axis] = slide.output;
  }

  const Finish finish(lowering, op, shape, order, false);
  const kernels::TransposedConv conv(machine.with_threads(lowering.threads()), size);
  const Address shared = lowering.temporary(DataType::float32, {conv.shared_floats()}, {0}).address;
  lowering.emit("conv.transposed", conv.flops(),
                [=, in = RowsAt(x, order), target = finish.target()](const Frame& frame) {
                  conv.run(frame.parallel,
                           {.in = in.in(frame),
                            .weights = weights.in(frame),
                            .out = target.out.in(frame),
                            .epilogue = target.epilogue(frame, bias.in(frame))},
                           frame.at(shared));
                });
  finish.emit_rest(*machine.simd);
}

class ConvTransposeKernel final : public Kernel {
 public:
  ConvTransposeKernel(const Node& node, const Fused& op, const Context& context)
      : op_(op), machine_(context.machine), shape_(node.input(Fused::operand)->fact.constant.shape()) {
    const int64_t groups = std::get<ConvTranspose>(op.core).groups;
    const kernels::FilterSize size{shape_[1], shape_[0] / groups,
                                   element_count(shape_.slice(2, shape_.size()))};
    const Value* bias = node.input(Fused::addend);
    bias_ =
        context.weights.padded(bias != nullptr ? bias->fact.constant : Tensor(), 1, groups * size.filters);
    weights_ = context.weights.allocate(
        groups * kernels::packed_size(*machine_.simd, size.channels, size.taps * size.filters));
    kernels::pack_transposed_filters(
        *machine_.simd, static_cast<const float*>(node.input(Fused::operand)->fact.constant.data()), groups,
        size, weights_.get());
  }

  bool has_packed(size_t input) const override { return input == Fused::operand || input == Fused::addend; }

  bool lower(Lowering& lowering) const override {
    emit_transposed(lowering, machine_, op_, shape_, {weights_.get()}, {bias_.get()});
    return true;
  }

 private:
  const Fused& op_;
  kernels::Machine machine_;
  Shape shape_;  // of the weights
  Weights weights_, bias_;
};

}  // namespace

void lower_computed(Lowering& lowering, const kernels::Machine& machine, const ConvTranspose& op) {
  const Shape shape = lowering.input(1).shape;
  const Place by_tap = lowering.input(1, channels_last(shape.size()), Spacing::dense);
  const int64_t channels = shape[0] / op.groups, columns = by_tap.size() / shape[0];
  const int64_t group_floats = kernels::packed_size(*machine.simd, channels, columns);
  const Address packed = lowering.temporary(DataType::float32, {op.groups, group_floats}, {0, 1}).address;
  lowering.emit("conv.pack", 0,
                [=, simd = machine.simd, groups = op.groups, from = by_tap.address](const Frame& frame) {
                  frame.parallel.for_each(groups, [&](int64_t group, std::byte*) {
                    kernels::pack_panels(
                        *simd, {frame.at(from) + group * channels * columns, channels, columns, columns, 1},
                        frame.at(packed) + group * group_floats);
                  });
                });
  emit_transposed(lowering, machine, Fused(op, op.name()), shape, {.address = packed},
                  {.address = padded_bias(lowering, 1, op.groups * shape[1])});
}

KernelPtr compile_conv_transpose(const Node& node, const Context& context) {
  const Fused* op = fused_with<ConvTranspose>(node);
  return op != nullptr ? std::make_unique<ConvTransposeKernel>(node, *op, context) : nullptr;
}

}  // namespace plait::cpu
