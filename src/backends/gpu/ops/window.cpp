// Convolution and pooling in one or two dimensions, on images whose channels lie side by side.
#include "backends/common/slides.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/elementwise.hpp"
#include "backends/gpu/ops/product.hpp"
#include "base/rounding.hpp"
#include "ops/nn/pool.hpp"

namespace plait::gpu {
namespace {

parameters::Slide to_parameters(const kernels::Slide& slide, int64_t step) {
  // No coordinate may overflow, even those of the pixels that fill up the last run.
  narrow((slide.output + parameters::window_pixels) * slide.stride + slide.kernel * slide.dilation);
  narrow(slide.pad_begin + slide.input + slide.pad_end);
  return {narrow(slide.input),    narrow(slide.output),    narrow(slide.kernel),  narrow(slide.stride),
          narrow(slide.dilation), narrow(slide.pad_begin), narrow(slide.pad_end), narrow(step)};
}

parameters::Images images_of(const Place& x, const Slides& slides, int64_t channels) {
  return {to_parameters(slides.height, x.rank() == 4 ? x.strides[2] : 0),
          to_parameters(slides.width, x.strides.back()), narrow(x.strides[0]), narrow(channels)};
}

Place with_whole_pixels(Lowering& lowering) {
  const Place x = lowering.input(0);
  if (x.shape[1] == 1 || x.strides[1] == 1) return x;
  return lowering.input(0, channels_last(x.rank()), Spacing::rows);
}

Shape output_shape(Shape input, const Slides& slides, int64_t channels) {
  input[1] = channels;
  if (input.size() == 4) input[2] = slides.height.output;
  input.back() = slides.width.output;
  return input;
}

struct WindowStep {
  Place x;
  Slides slides;
  Target target;
  Operand weights, bias;
  int pooling = 0;
};

void emit_window(Lowering& lowering, const Routine& routine, std::string_view name, const WindowStep& on) {
  const int64_t channels = on.x.shape[1];
  const Target target =
      on.target.viewed(channels_last(on.x.rank()), {on.target.out.size() / channels, channels});
  parameters::Window step{.in = images_of(on.x, on.slides, channels),
                          .pooling = on.pooling,
                          .vectors = routine.vectors_in(channels),
                          .runs = narrow(ceil_div(on.slides.width.output, parameters::window_pixels)),
                          .epilogue = target.epilogue()};
  step.units = narrow(on.x.shape[0] * on.slides.height.output * step.runs * step.vectors);
  const double taps = static_cast<double>(on.slides.height.kernel * on.slides.width.kernel);
  lowering.emit(name, name == "pool" ? 0 : 2 * taps * static_cast<double>(target.out.size()),
                routine.step(step, routine.groups_for(step.units),
                             {on.x, on.weights, on.bias, target.residual, target.out}, nullptr,
                             8 * taps * static_cast<double>(target.out.size())));
}

bool lower_pool(Lowering& lowering, const Routine& routine, const Pooling& op) {
  const Place x = with_whole_pixels(lowering);
  emit_window(lowering, routine, "pool",
              {.x = x,
               .slides = Slides(op.window, x.shape, op.window.kernel),
               .target = {lowering.output(0, channels_last(x.rank()), Spacing::rows)},
               .pooling = op.kind == Pooling::Kind::max ? parameters::pool_max
                          : op.count_include_pad        ? parameters::pool_average_with_padding
                                                        : parameters::pool_average});
  return true;
}

bool is_depthwise(const Tensor& filters, const Conv& conv) {
  return conv.groups > 1 && filters.shape()[0] == conv.groups && filters.shape()[1] == 1;
}

/// A Fused node has constant weights, which are packed once. A bare Conv packs its own in each run.
class ConvKernel final : public Kernel {
 public:
  /// `filters` is a handle to nothing for a bare Conv.
  ConvKernel(const Node& node, const Conv& conv, const Context& context, const Tensor& filters)
      : conv_(conv),
        fused_(node.op->as<Fused>()),
        is_depthwise_(filters && is_depthwise(filters, conv)),
        routine_(context, is_depthwise_ ? Source::depthwise : Source::product,
                 filters ? WeightFormat::of_floats(filters.type()) : WeightFormat()),
        arithmetic_(arithmetic_for(node, context)) {
    if (!filters) {
      packer_.emplace(context, Source::pack);
      return;
    }
    const Shape shape = filters.shape();
    const int64_t taps = element_count(shape.slice(2, shape.size())),
                  matrices = is_depthwise_ ? 1 : conv.groups;
    weights_ = {context.device,
                pack_matrices({filters, matrices, taps, shape[1], shape[0] / matrices, taps, shape[1] * taps},
                              is_depthwise_ ? routine_.variant().width : routine_.variant().panel())};
  }

  bool has_packed(size_t input) const override { return fused_ != nullptr && input == Fused::operand; }

  bool lower(Lowering& lowering) const override {
    const Place x = lowering.has(Fused::input_scale) ? scaled_input(lowering) : with_whole_pixels(lowering);
    const Shape filters = lowering.facts()[Fused::operand]->concrete_shape().value();
    const Slides slides(conv_.window, x.shape, filters.slice(2, filters.size()));
    const Place bias =
        lowering.has(Fused::addend) ? lowering.input(Fused::addend, {0}, Spacing::dense) : Place();
    finish(lowering, arithmetic_, fused_ != nullptr ? fused_->activation : kernels::Activation(),
           output_shape(x.shape, slides, filters[0]), channels_last(x.rank()), [&](const Target& target) {
             if (is_depthwise_)
               return emit_window(lowering, routine_, "conv.depthwise",
                                  {x, slides, target, weights_.memory, bias});
             multiply(lowering, {x, slides, target, weights_.memory, bias}, filters);
           });
    return true;
  }

 private:
  Place scaled_input(Lowering& lowering) const {
    const Dims dims =
        broadcast(lowering.facts()[Fused::x]->shape, lowering.facts()[Fused::input_scale]->shape);
    const Shape shape = Fact{.ranked = true, .shape = dims}.concrete_shape().value();
    const Place scaled = lowering.temporary(DataType::float32, shape, channels_last(shape.size()));
    emit_arithmetic(lowering, arithmetic_.value(),
                    {parameters::apply_mul, lowering.input(Fused::x), lowering.input(Fused::input_scale),
                     optional_input(lowering, Fused::input_shift), scaled, fused_->input_activation});
    return scaled;
  }

  /// Each group is one product of the batch.
  void multiply(Lowering& lowering, const WindowStep& on, const Shape& filters) const {
    const int64_t groups = conv_.groups, columns = filters[0] / groups, channels = filters[1];
    const int64_t depth = element_count(filters.slice(1, filters.size())), panel = routine_.variant().panel();
    const int64_t rows = on.target.out.size() / filters[0];
    const Order order = channels_last(on.x.rank());
    const parameters::Panels panels = packer_ ? parameters::Panels{narrow(depth * panel)} : weights_.panels;
    Operand right = on.weights;
    if (packer_) {
      const Place dense = lowering.input(Fused::operand, order, Spacing::dense).permuted(order);
      right = pack(lowering, *packer_, dense.reshaped({groups, columns, depth}).value().permuted({0, 2, 1}),
                   panel);
    }
    Target target = on.target.viewed(order, {rows, groups, columns});
    target = target.viewed({1, 0, 2}, {groups, rows, columns});
    const auto pixel_step = on.x.row_stride(order);
    const bool is_plain = pixel_step && on.slides.height.is_pointwise() && on.slides.width.is_pointwise();
    emit_product(
        lowering, routine_, "conv",
        {.left = on.x,
         .right = right,
         .bias = on.bias,
         .rows = is_plain ? plain_rows(rows, channels, *pixel_step) : images_of(on.x, on.slides, channels),
         .panels = panels,
         .is_plain = is_plain,
         .left_batch = {.shape = {groups}, .strides = {channels}},
         .right_batch = {.shape = {groups}, .strides = {ceil_div(columns, panel) * panels.words}},
         .target = target});
  }

  const Conv& conv_;
  const Fused* fused_;
  bool is_depthwise_;
  Routine routine_;
  std::optional<Routine> arithmetic_, packer_;
  DeviceWeights weights_;
};

}  // namespace

KernelPtr compile_window(const Node& node, const Context& context) {
  if (const Fused* fused = fused_with<Conv>(node)) {
    const Conv& conv = std::get<Conv>(fused->core);
    const Tensor& filters = node.input(Fused::operand)->fact.constant;
    return std::make_unique<ConvKernel>(
        node, conv, context, is_depthwise(filters, conv) ? filters : narrowest(filters, context.variant));
  }
  if (const auto* conv = node.op->as<Conv>())
    return std::make_unique<ConvKernel>(node, *conv, context, Tensor());
  const auto* pool = node.op->as<Pooling>();
  if (pool == nullptr || pool->global) return nullptr;
  return make_kernel([routine = Routine(context, Source::pool), pool](Lowering& lowering) {
    return lower_pool(lowering, routine, *pool);
  });
}

}  // namespace plait::gpu
