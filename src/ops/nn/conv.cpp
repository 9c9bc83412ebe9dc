#include "ops/nn/conv.hpp"

#include <cmath>

#include "base/checked.hpp"
#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// Either kind of convolution: an output is a sum over taps and input channels, and the kinds differ only in
/// which input position a tap reads and in the layout of the weights.
class Convolution {
 public:
  template <class Resolve>
  Convolution(const Arguments& node, int64_t groups, bool transposed, const Resolve& resolve)
      : node_(node),
        x_(node.input(0)),
        weights_(node.input(1)),
        y_(node.output()),
        transposed_(transposed),
        groups_(groups),
        inputs_(x_.shape[1] / groups),
        outputs_(y_.shape[1] / groups),
        kernel_(weights_.shape.slice(2, weights_.rank())),
        image_(y_.shape.slice(2, y_.rank())),
        taps_(element_count(kernel_)),
        input_area_(AroundAxis(x_.shape, 1).inner),
        output_area_(element_count(image_)) {
    for (size_t axis = 0; axis < kernel_.size(); ++axis)
      axes_.push_back(resolve(axis, x_.shape[axis + 2], kernel_[axis]));
  }

  void run() const {
    for (int64_t part = 0; part < x_.shape[0] * groups_; ++part) {
      for (int64_t channel = 0; channel < outputs_; channel += tile_channels) {
        Shape position(image_.size(), 0);
        for (int64_t first = 0; first < output_area_; first += tile_positions)
          run_tile(part, channel, first, position);
      }
    }
  }

 private:
  // A tile's sums fit the first-level cache, and each value that is loaded serves many of them.
  static constexpr int64_t tile_channels = 32, tile_positions = 64;
  using Row = std::array<double, tile_positions>;
  using Positions = std::array<int64_t, tile_positions>;

  /// The input position that a tap reads, or -1 if there is none.
  int64_t source(const WindowAxis& axis, int64_t position, int64_t tap) const {
    int64_t result = 0;
    if (transposed_) {
      const int64_t spread = position + axis.pad_begin - tap * axis.dilation;
      result = spread % axis.stride == 0 ? spread / axis.stride : -1;
    } else {
      result = position * axis.stride - axis.pad_begin + tap * axis.dilation;
    }
    return result >= 0 && result < axis.input ? result : -1;
  }

  /// Where one input channel's weights for some output channels lie.
  Line weights_for(int64_t group, int64_t input, int64_t channel, int64_t count, int64_t tap) const {
    if (transposed_) return {((group * inputs_ + input) * outputs_ + channel) * taps_ + tap, taps_, count};
    return {((group * outputs_ + channel) * inputs_ + input) * taps_ + tap, inputs_ * taps_, count};
  }

  /// `part` counts images times groups. `position` is that of the output `first`, and moves past the tile.
  void run_tile(int64_t part, int64_t channel, int64_t first, Shape& position) const {
    const int64_t group = part % groups_;
    const int64_t channels = std::min(tile_channels, outputs_ - channel);
    const int64_t count = std::min(tile_positions, output_area_ - first);
    std::array<Positions, max_rank> positions;
    for (int64_t i = 0; i < count; ++i, advance(position, image_)) {
      for (size_t axis = 0; axis < axes_.size(); ++axis) positions[axis][i] = position[axis];
    }
    std::array<Row, tile_channels> sums;
    for (int64_t m = 0; m < channels; ++m) {
      sums[m].fill(node_.has(2) ? read<double>(node_.input(2), group * outputs_ + channel + m) : 0);
    }

    Shape tap(kernel_.size(), 0);
    Row values{};
    std::array<double, tile_channels> weights;
    for (int64_t number = 0; number < taps_ && inputs_ > 0; ++number, advance(tap, kernel_)) {
      Positions offsets{};
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t along = source(axes_[axis], positions[axis][i], tap[axis]);
          offsets[i] = along < 0 || offsets[i] < 0 ? -1 : offsets[i] * axes_[axis].input + along;
        }
      }
      for (int64_t input = 0; input < inputs_; ++input) {
        load_scattered(x_, (part * inputs_ + input) * input_area_, std::span(offsets).first(count),
                       values.data());
        load(weights_, weights_for(group, input, channel, channels, number), weights.data());
        for (int64_t m = 0; m < channels; ++m) {
          const double weight = weights[m];
          if (transposed_ && !std::isfinite(weight)) {
            // Unlike padding, the gaps of a transposed convolution are not zeros that could make a NaN.
            for (int64_t i = 0; i < count; ++i) sums[m][i] += offsets[i] < 0 ? 0 : weight * values[i];
          } else {
            for (int64_t i = 0; i < tile_positions; ++i) sums[m][i] += weight * values[i];
          }
        }
      }
    }
    for (int64_t m = 0; m < channels; ++m) {
      store(y_, {(part * outputs_ + channel + m) * output_area_ + first, 1, count}, sums[m].data());
    }
  }

  const Arguments& node_;
  const TensorView &x_, &weights_, &y_;
  bool transposed_;
  int64_t groups_, inputs_, outputs_;  // channels count per group
  Shape kernel_, image_;
  int64_t taps_, input_area_, output_area_;
  PerAxis<WindowAxis> axes_;
};

/// The checks that both kinds share. Returns the output's shape with the kernel's sizes on its spatial axes.
Dims check_convolution(const Inference& node, const Window& window, int64_t groups, bool transposed) {
  const Fact &x = node.input(0), &weights = node.input(1);
  require_rank_at_least(x, 3, "the input");
  require_rank(weights, x.rank(), "the weight tensor");
  window.require_axes(x.rank() - 2);
  const Dim inputs = transposed ? weights.shape[0] : weights.shape[1] * groups;
  require(may_equal(x.shape[1], inputs),
          "the input {} has {} channels, but the weights {} in {} group(s) expect {}", x.shape, x.shape[1],
          weights.shape, groups, inputs);
  require(!weights.shape[0].is_constant() || weights.shape[0].value() % groups == 0,
          "the first axis of the weights {} cannot be split into {} groups", weights.shape, groups);

  Dims shape = weights.shape;
  shape[0] = x.shape[0];
  shape[1] = transposed ? weights.shape[1] * groups : weights.shape[0];
  if (node.has(2)) {
    const Fact& bias = node.input(2);
    require(bias.rank() == 1 && may_equal(bias.shape[0], shape[1]), "the bias has shape {}; expected [{}]",
            bias.shape, shape[1]);
  }
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    require(may_equal(shape[axis + 2], window.kernel[axis]),
            "attribute 'kernel_shape' is {}, but the weights have shape {}", window.kernel, weights.shape);
    shape[axis + 2] = window.kernel[axis];
  }
  return shape;
}

template <class T>
T parse_convolution(Attributes& attributes) {
  T op;
  op.window = Window::parse(attributes);
  op.groups = attributes.take_or<int64_t>("group", 1);
  require(op.groups >= 1, "attribute 'group' is {}; expected 1 or more", op.groups);
  return op;
}

OpPtr parse_conv(Attributes& attributes) { return make_op(parse_convolution<Conv>(attributes)); }

OpPtr parse_conv_transpose(Attributes& attributes) {
  auto op = parse_convolution<ConvTranspose>(attributes);
  op.output_padding = Window::take_sizes(attributes, "output_padding", 0);
  op.output_shape = Window::take_sizes(attributes, "output_shape", 0);
  return make_op(op);
}

constexpr OpEntry conv_entries[] = {{"Conv", parse_conv, 2, 3},
                                    {"ConvTranspose", parse_conv_transpose, 2, 3}};

}  // namespace

extern constinit const OpTable conv_ops{conv_entries};

std::string_view Conv::name() const { return "Conv"; }

void Conv::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void Conv::infer_shapes(const Inference& node) const {
  Dims shape = check_convolution(node, window, groups, false);
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] = window.output_size(axis - 2, node.input(0).shape[axis], shape[axis]);
  }
  node.output().set_shape(shape);
}

void Conv::compute(const Arguments& node) const {
  Convolution(node, groups, false, [&](auto... sizes) { return window.resolve(sizes...); }).run();
}

std::string_view ConvTranspose::name() const { return "ConvTranspose"; }

void ConvTranspose::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

WindowAxis ConvTranspose::resolve(size_t spatial_axis, int64_t input_size, int64_t kernel_size) const {
  WindowAxis axis = window.declared(spatial_axis, kernel_size);
  axis.input = input_size;
  const int64_t extra = output_padding.empty() ? 0 : output_padding[spatial_axis];
  const int64_t spread = checked_multiply(input_size, axis.stride);
  const int64_t full = checked_add(checked_add(spread - axis.stride, extra + 1),
                                   checked_multiply(kernel_size - 1, axis.dilation));
  if (output_shape.empty() && !window.pads_to_same()) {
    axis.output = full - axis.pad_begin - axis.pad_end;
    require(axis.output >= 0, "the padding of spatial axis {} is more than its full size, {}", spatial_axis,
            full);
    return axis;
  }
  axis.output = output_shape.empty() ? spread : output_shape[spatial_axis];
  const int64_t total = full - axis.output;
  // Room beyond the full result goes at the end, as output padding does.
  const int64_t cut = std::max<int64_t>(total, 0);
  axis.pad_begin = window.auto_pad == Window::AutoPad::same_upper ? cut / 2 : ceil_div(cut, 2);
  axis.pad_end = total - axis.pad_begin;
  return axis;
}

void ConvTranspose::infer_shapes(const Inference& node) const {
  Dims shape = check_convolution(node, window, groups, true);
  for (const Shape* list : {&output_padding, &output_shape}) {
    require(list->empty() || list->size() == shape.size() - 2,
            "attribute '{}' covers {} axes, but the input has {} spatial axes",
            list == &output_shape ? "output_shape" : "output_padding", list->size(), shape.size() - 2);
  }
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const Dim input = node.input(0).shape[axis], kernel = shape[axis];
    if (input.is_constant() && kernel.is_constant()) {
      shape[axis] = resolve(axis - 2, input.value(), kernel.value()).output;
    } else {
      shape[axis] = output_shape.empty() ? Dim::unknown() : output_shape[axis - 2];
    }
  }
  node.output().set_shape(shape);
}

void ConvTranspose::compute(const Arguments& node) const {
  Convolution(node, groups, true, [&](auto... sizes) { return resolve(sizes...); }).run();
}

}  // namespace plait
