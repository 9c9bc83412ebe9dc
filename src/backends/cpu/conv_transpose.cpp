// Transposed convolution with constant weights, in one or two dimensions.
#include "kernels/conv/conv_transpose.hpp"

#include "backends/cpu/product.hpp"

namespace plait::cpu {
namespace {

class ConvTransposeKernel final : public Kernel {
 public:
  ConvTransposeKernel(const Node& node, const Fused& op, const Context& context)
      : op_(op), conv_(std::get<ConvTranspose>(op.core)), machine_(context.machine) {
    const Tensor& weights = node.input(Fused::operand)->fact.constant;
    const Shape shape = weights.shape();
    kernel_ = shape.slice(2, shape.size());
    filters_ = {shape[1], shape[0] / conv_.groups, element_count(kernel_)};
    const Value* bias = node.input(Fused::addend);
    bias_ = context.weights.padded(bias != nullptr ? bias->fact.constant : Tensor(), 1,
                                   conv_.groups * filters_.filters);
    weights_ =
        context.weights.allocate(conv_.groups * kernels::packed_size(*machine_.simd, filters_.channels,
                                                                     filters_.taps * filters_.filters));
    kernels::pack_transposed_filters(*machine_.simd, static_cast<const float*>(weights.data()), conv_.groups,
                                     filters_, weights_.get());
  }

  bool has_packed(size_t input) const override { return input == Fused::operand || input == Fused::addend; }

  bool lower(Lowering& lowering) const override {
    const Order order = channels_last(kernel_.size() + 2);
    const Place x = lowering.input(Fused::x, order, Spacing::rows);
    Shape shape = x.shape;
    shape[1] = conv_.groups * filters_.filters;
    kernels::ConvSize size{shape[0], conv_.groups, filters_.channels, filters_.filters};
    for (size_t axis = 0; axis < kernel_.size(); ++axis) {
      const WindowAxis from = conv_.resolve(axis, x.shape[2 + axis], kernel_[axis]);
      (axis + 1 < kernel_.size() ? size.height : size.width) = {
          from.input, from.output, from.kernel, from.stride, from.dilation, from.pad_begin, from.pad_end};
      shape[2 + axis] = from.output;
    }

    const Finish finish(lowering, op_, shape, order, false);
    const kernels::TransposedConv conv(machine_.with_threads(lowering.threads()), size);
    const Address shared = lowering.temporary(DataType::float32, {conv.shared_floats()}, {0}).address;
    lowering.emit("conv.transposed", conv.flops(),
                  [this, conv, shared, in = RowsAt(x, order), target = finish.target()](const Frame& frame) {
                    conv.run(frame.parallel,
                             {.in = in.in(frame),
                              .weights = weights_.get(),
                              .out = target.out.in(frame),
                              .epilogue = target.epilogue(frame, bias_.get())},
                             frame.at(shared));
                  });
    finish.emit_rest(*machine_.simd);
    return true;
  }

 private:
  const Fused& op_;
  const ConvTranspose& conv_;
  kernels::Machine machine_;
  Shape kernel_;
  kernels::FilterSize filters_;  // of one group
  Weights weights_, bias_;
};

}  // namespace

KernelPtr compile_conv_transpose(const Node& node, const Context& context) {
  const Fused* op = fused_with<ConvTranspose>(node);
  return op != nullptr ? std::make_unique<ConvTransposeKernel>(node, *op, context) : nullptr;
}

}  // namespace plait::cpu
