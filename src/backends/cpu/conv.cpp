// Convolution in one or two dimensions: packs the weights, and picks an algorithm for each shape.
#include "backends/cpu/conv.hpp"

#include "backends/common/slides.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/product.hpp"
#include "kernels/conv/conv.hpp"
#include "kernels/conv/winograd.hpp"
#include "kernels/loops.hpp"
#include "kernels/product/pack.hpp"

namespace plait::cpu {
namespace {

using kernels::ConvSize;

/// Long enough to hide the change of pointers from tap to tap.
constexpr int64_t direct_channel_run = 128;

class ConvKernel final : public Kernel {
 public:
  ConvKernel(const Node& node, const Fused& op, const Context& context)
      : ConvKernel(op, context.machine, node.input(Fused::operand)->fact.constant.shape()) {
    const kernels::SimdTarget& simd = *machine_.simd;
    const Tensor& weights = node.input(Fused::operand)->fact.constant;
    const Shape shape = weights.shape();
    const int64_t depth = filters_.channels * filters_.taps;
    const auto* source = static_cast<const float*>(weights.data());
    const Tensor bias =
        node.input(Fused::addend) != nullptr ? node.input(Fused::addend)->fact.constant : Tensor();
    zeros_ = context.weights.zeros(conv_.groups * filters_.channels);
    if (depthwise_) {
      bias_ = context.weights.padded(bias, 1, kernels::packed_size(simd, 1, shape[0]));
      weights_ = context.weights.allocate(kernels::packed_size(simd, depth, shape[0]));
      kernels::pack_depthwise(simd, source, shape[0], depth, weights_.get());
      return;
    }
    bias_ = context.weights.padded(bias, conv_.groups, kernels::packed_size(simd, 1, filters_.filters));
    form_ = kernels::choose_form(
        machine_, {depth, filters_.filters, kernels::survey_weights(machine_, source, shape[0] * depth),
                   winograd_cost(node.output()->fact)});
    const int64_t group_floats = form_.bytes(simd, depth, filters_.filters) / sizeof(float);
    weights_ = context.weights.allocate(conv_.groups * group_floats);
    for (int64_t group = 0; group < conv_.groups; ++group) {
      const auto pack = [&](int64_t first, int64_t count, float* out) {
        kernels::FilterSize some = filters_;
        some.filters = count;
        kernels::pack_filters(simd, source + (group * filters_.filters + first) * depth, some, out);
      };
      context.weights.pack(simd, form_, depth, filters_.filters, pack, weights_.get() + group * group_floats);
    }
    weights_ = context.weights.deduplicated(weights, weights_, conv_.groups * group_floats);
  }

  /// Emits the steps that pack the weights.
  ConvKernel(Lowering& lowering, const Fused& op, const kernels::Machine& machine)
      : ConvKernel(op, machine, lowering.input(Fused::operand).shape) {
    const kernels::SimdTarget& simd = *machine_.simd;
    const int64_t groups = depthwise_ ? 1 : conv_.groups, depth = filters_.channels * filters_.taps;
    const int64_t filters = conv_.groups * filters_.filters / groups, padded = round_up(filters, simd.lanes);
    const Address from = dense_input(lowering, Fused::operand).address;
    const Address to = lowering.temporary(DataType::float32, {groups, padded, depth}, {0, 1, 2}).address;
    lowering.reserve_scratch(depth * simd.panel_width * sizeof(float));
    lowering.emit("conv.pack", 0, [=, &simd, size = filters_, depthwise = depthwise_](const Frame& frame) {
      const int64_t panels = ceil_div(filters, simd.panel_width);
      kernels::for_runs(frame.parallel, groups * panels, depth * simd.panel_width,
                        [&](int64_t first, int64_t count, std::byte* scratch) {
                          for (int64_t task = first; task < first + count; ++task) {
                            const int64_t group = task / panels, filter = task % panels * simd.panel_width;
                            const float* const source = frame.at(from) + (group * filters + filter) * depth;
                            float* const target = frame.at(to) + (group * padded + filter) * depth;
                            kernels::FilterSize some = size;
                            some.filters = std::min(simd.panel_width, filters - filter);
                            depthwise ? kernels::pack_depthwise(simd, source, some.filters, depth, target)
                                      : kernels::pack_filters(simd, source, some, target,
                                                              reinterpret_cast<float*>(scratch));
                          }
                        });
    });
    const Place zero =
        scalar(lowering, DataType::float32, 0).broadcast_to({conv_.groups * filters_.channels});
    computed_ = {to, padded_bias(lowering, groups, padded), copied(lowering, zero, {0}).address};
  }

  bool has_packed(size_t input) const override { return input == Fused::operand || input == Fused::addend; }

  bool lower(Lowering& lowering) const override {
    Place x = lowering.input(Fused::x);
    const Order order = channels_last(kernel_.size() + 2);
    Shape shape = x.shape;
    if (lowering.has(Fused::input_scale)) {
      shape = Fact{.ranked = true,
                   .shape = broadcast(to_dims(shape), lowering.facts()[Fused::input_scale]->shape)}
                  .concrete_shape()
                  .value();
    }
    const Slides slides(conv_.window, shape, kernel_);
    ConvSize size{shape[0],      conv_.groups, filters_.channels, filters_.filters,
                  slides.height, slides.width, filters_.run};
    const double flops = size.product().flops();

    Bound bound{.weights = {weights_.get(), computed_[0]},
                .bias = {bias_.get(), computed_[1]},
                .zeros = {zeros_.get(), computed_[2]},
                .input_activation = op_.input_activation};
    const bool scaled = lowering.has(Fused::input_scale) && !bind_prologue(lowering, size, shape, bound);
    if (scaled) x = scale_apart(lowering, shape, order);
    const bool winograd = takes_winograd(size);
    if (const auto merged = winograd ? std::nullopt : kernels::with_merged_taps(size)) {
      x = pad(lowering, size, *merged, x);
      size = *merged;
    } else if (!scaled) {
      x = lowering.input(Fused::x, order, Spacing::rows);
    }

    shape[1] = conv_.groups * filters_.filters;
    if (kernel_.size() == 2) shape[2] = slides.height.output;
    shape.back() = slides.width.output;
    const Finish finish(lowering, op_, shape, order, !depthwise_);
    bound.target = finish.target();
    const kernels::Machine machine = machine_.with_threads(lowering.threads());
    if (depthwise_) {
      const kernels::DepthwiseConv conv(*machine.simd, size);
      lowering.reserve_scratch(conv.scratch_bytes());
      lowering.emit("conv.depthwise", flops, by_lines(conv, size, images_at(x), bound));
    } else if (winograd) {
      const kernels::WinogradConv conv(machine, size, form_.storage);
      lowering.reserve_scratch(conv.scratch_bytes());
      const Address shared = lowering.temporary(DataType::float32, {conv.shared_floats()}, {0}).address;
      lowering.emit("conv.winograd", flops, [conv, bound, shared, in = RowsAt(x, order)](const Frame& frame) {
        conv.run(frame.parallel, bound.operands(frame, in.in(frame), bound.target.out.in(frame)),
                 frame.at(shared));
      });
    } else {
      const kernels::DirectConv conv(machine, size, form_);
      lowering.reserve_scratch(conv.scratch_bytes(static_cast<bool>(bound.scale.address)));
      lowering.emit(conv.product().takes_pieces() ? "conv.direct.pieces" : "conv.direct", flops,
                    by_lines(conv, size, images_at(x), bound));
    }
    finish.emit_rest(*machine_.simd);
    return true;
  }

 private:
  ConvKernel(const Fused& op, const kernels::Machine& machine, const Shape& weights)
      : op_(op),
        conv_(std::get<Conv>(op.core)),
        machine_(machine),
        kernel_(weights.slice(2, weights.size())) {
    filters_ = {weights[0] / conv_.groups, weights[1], element_count(kernel_)};
    filters_.run = is_plain_3x3(conv_, kernel_) ? kernels::WinogradConv::channel_run : direct_channel_run;
    depthwise_ = conv_.groups > 1 && filters_.channels * filters_.taps <= kernels::longest_running_sum &&
                 kernels::DepthwiseConv::takes(*machine.simd, filters_.channels, filters_.filters);
  }

  /// The operands, as a step keeps them.
  struct Bound {
    kernels::ConvOperands operands(const Frame& frame, kernels::ConstRows in, kernels::Rows out) const {
      return {.in = in,
              .weights = weights.in(frame),
              .zeros = zeros.in(frame),
              .out = out,
              .epilogue = target.epilogue(frame, bias.in(frame)),
              .prologue = {scale.in(frame), frame.at(shift), input_activation}};
    }

    PackedAt weights, bias, zeros;
    kernels::Activation input_activation;
    RowsAt scale;
    Address shift;
    Finish::Target target;
  };

  template <class Algorithm>
  LineStep by_lines(const Algorithm& conv, const ConvSize& size, const LineStep::Images& in,
                    const Bound& bound) const {
    const auto run = [conv, size, bound](const Frame& frame, const Band& band) {
      kernels::ConvOperands operands = bound.operands(frame, band.in, band.out);
      if (band.is_whole) return conv.run(frame.parallel, operands);
      const int64_t line = band.first_image * size.height.output + band.first_line;
      operands.epilogue.residual = operands.epilogue.residual.at(line * size.width.output);
      operands.prologue = operands.prologue.from_image(band.first_image);
      conv.for_band(band.height).run(frame.parallel, operands);
    };
    const RowsAt& out = bound.target.out;
    return {.images = size.images,
            .height = size.height,
            .in = in,
            .out = images_at(out.address, size.height.output, size.width.output, out.stride),
            .terms = filters_.channels * filters_.taps,
            .weights = conv_.groups * filters_.filters * filters_.channels * filters_.taps,
            .cache = machine_.l2_floats,
            .run = run};
  }

  /// Over the direct algorithm's, as far as it is known at load. An open batch is taken to be one image.
  double winograd_cost(const Fact& output) const {
    if (!is_plain_3x3(conv_, kernel_)) return 1;
    if (!output.ranked || !product(output.shape.slice(2, 4)).is_constant())
      return kernels::WinogradConv::usual_cost;
    const auto length = [&](size_t axis) {
      return output.shape[axis].is_constant() ? std::max<int64_t>(output.shape[axis].value(), 1) : 1;
    };
    ConvSize size{.images = length(0), .channels = filters_.channels, .filters = filters_.filters};
    size.height.output = length(2);
    size.width.output = length(3);
    return kernels::WinogradConv::relative_cost(*machine_.simd, size);
  }

  bool takes_winograd(const ConvSize& size) const {
    if (!is_plain_3x3(conv_, kernel_) || form_.storage == kernels::Storage::pieces) return false;
    const double cost = kernels::WinogradConv::relative_cost(*machine_.simd, size);
    return cost < 1 && !kernels::prefers_pieces(machine_, size.product(), form_, cost);
  }

  /// False if the shapes need the input scaled in a step of its own.
  static bool bind_prologue(Lowering& lowering, const ConvSize& size, const Shape& shape, Bound& bound) {
    Shape per_channel(shape.size(), 1);
    per_channel[0] = shape[0];
    per_channel[1] = shape[1];
    const Place scale = lowering.input(Fused::input_scale).broadcast_to(per_channel);
    const Order order = channels_last(shape.size());
    if (!size.is_pointwise() || lowering.input(Fused::x).shape != shape || !scale.row_stride(order))
      return false;
    bound.scale = {scale, order};
    if (lowering.has(Fused::input_shift)) bound.shift = lowering.input(Fused::input_shift).address;
    return true;
  }

  Place scale_apart(Lowering& lowering, const Shape& shape, const Order& order) const {
    using Op = kernels::Elementwise::Op;
    const Place scaled = lowering.temporary(DataType::float32, shape, order);
    const bool shifts = lowering.has(Fused::input_shift);
    std::vector<Place> in{lowering.input(Fused::x), lowering.input(Fused::input_scale)};
    if (shifts) in.push_back(lowering.input(Fused::input_shift));
    emit_elements(lowering,
                  {arithmetic_loop(*machine_.simd, shifts ? Op::multiply_add : Op::mul, op_.input_activation),
                   in, scaled});
    return scaled;
  }

  Place pad(Lowering& lowering, const ConvSize& size, const ConvSize& merged, const Place& x) const {
    const Shape shape{size.images, size.channels, merged.height.input, merged.width.input};
    const Place padded = lowering.temporary(DataType::float32, shape, channels_last(shape.size()));
    const kernels::StridedImages strides{nullptr, x.strides[0], x.strides[1], x.strides[2], x.strides.back()};
    const auto run = [size, width = merged.width.input, strides](const Frame& frame, const Band& band) {
      kernels::StridedImages images = strides;
      images.data = band.in.data;
      const kernels::Slide columns{
          .input = size.width.input, .output = width, .pad_begin = size.width.pad_begin};
      kernels::pad_images(frame.parallel, {band.images, 1, size.channels, 0, band.height, columns}, images,
                          band.out.data);
    };
    lowering.emit("conv.pad", 0,
                  LineStep{.images = size.images,
                           .height = {.input = size.height.input,
                                      .output = merged.height.input,
                                      .pad_begin = size.height.pad_begin},
                           .in = {x.address, strides.image_stride, strides.row_stride, strides.column_stride},
                           .out = images_at(padded),
                           .cache = machine_.l2_floats,
                           .run = run});
    return padded;
  }

  const Fused& op_;
  const Conv& conv_;
  kernels::Machine machine_;
  Shape kernel_;
  kernels::FilterSize filters_;  // of one group
  bool depthwise_;
  kernels::PanelForm form_;
  Weights weights_, bias_, zeros_;
  std::array<Address, 3> computed_;  // the same three, if each run makes them
};

}  // namespace

void lower_computed(Lowering& lowering, const kernels::Machine& machine, const Conv& op) {
  const Fused alone(op, op.name());
  ConvKernel(lowering, alone, machine).lower(lowering);
}

KernelPtr compile_conv(const Node& node, const Context& context) {
  const Fused* op = fused_with<Conv>(node);
  return op != nullptr ? std::make_unique<ConvKernel>(node, *op, context) : nullptr;
}

}  // namespace plait::cpu
