#include "ops/nn/fold.hpp"

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/taps.hpp"

namespace plait {
namespace {

/// A window on a concrete image.
struct Sliding {
  Sliding(const Window& window, const Shape& image, const Shape& kernel) {
    for (size_t axis = 0; axis < image.size(); ++axis) {
      axes.push_back(window.resolve(axis, image[axis], kernel[axis]));
      positions.push_back(axes.back().output);
    }
  }

  /// The input coordinate that a tap reads, which may lie in the padding.
  int64_t pixel(size_t axis, const Shape& position, const Shape& tap) const {
    return position[axis] * axes[axis].stride + tap[axis] * axes[axis].dilation - axes[axis].pad_begin;
  }

  PerAxis<WindowAxis> axes;
  Shape positions;
};

Dims count_positions(const Window& window, const Dims& image, const Dims& kernel) {
  window.require_axes(image.size());
  Dims positions;
  for (size_t axis = 0; axis < image.size(); ++axis)
    positions.push_back(window.output_size(axis, image[axis], kernel[axis]));
  return positions;
}

/// The smallest shape that the window pools to `pooled`.
Dims unpooled(const Window& window, Dims shape) {
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    const WindowAxis axis = window.declared(i, window.kernel[i]);
    Dim& size = shape[i + 2];
    size =
        size.is(0) ? size : size * axis.stride + (axis.kernel - axis.stride - axis.pad_begin - axis.pad_end);
    require(!size.is_constant() || size.value() >= 0, "the pads leave spatial axis {} a size of {}", i, size);
  }
  return shape;
}

int64_t take_groups(Attributes& attributes, std::string_view name) {
  const auto count = attributes.take_or<int64_t>(name, 1);
  require(count >= 1, "attribute '{}' is {}; expected 1 or more", name, count);
  return count;
}

bool may_divide(Dim size, int64_t count) { return !size.is_constant() || size.value() % count == 0; }

OpPtr parse_columns_to_image(Attributes& attributes) {
  ColumnsToImage op;
  op.window = Window::parse(attributes);
  return make_op(op);
}

OpPtr parse_max_unpool(Attributes& attributes) { return make_op(MaxUnpool(attributes)); }

constexpr OpEntry fold_entries[] = {{"Col2Im", parse_columns_to_image, 3, 3},
                                    {"MaxUnpool", parse_max_unpool, 2, 3}};

}  // namespace

extern constinit const OpTable fold_ops{fold_entries};

MaxUnpool::MaxUnpool(Attributes& attributes) : window(Window::parse(attributes)) {
  require(!window.kernel.empty(), "the required attribute 'kernel_shape' is missing");
  require(window.dilations.empty() && window.auto_pad == Window::AutoPad::none,
          "the attributes 'dilations' and 'auto_pad' are unknown for this operator");
}

std::string_view MaxUnpool::name() const { return "MaxUnpool"; }

InputUse MaxUnpool::input_use(size_t index) const {
  return index == 2 ? InputUse::decides_shape : InputUse::elements;
}

void MaxUnpool::infer_types(const Inference& node) const {
  require_types(node, 0, types::any, 1);
  infer_rearranged_types(node);
}

void MaxUnpool::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank_at_least(x, 3, "the input");
  window.require_axes(x.rank() - 2);
  require_shape(node.input(1), x.shape, "the tensor of indices");
  if (!node.has(2)) return node.output().set_shape(unpooled(window, x.shape));
  require_shape(node.input(2), {std::ssize(x.shape)}, "the list of sizes");
  const Integers list(node.input(2));
  node.output().set_shape(list ? list.sizes() : Dims(x.rank(), Dim::unknown()));
}

void MaxUnpool::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const int64_t count = y.size();
  fill_zero(y, 0, count);
  int64_t source = 0;
  for_each_value<int64_t>(node.input(1), all_of(x), [&](int64_t index) {
    require(index >= 0 && index < count, "index {} is out of range for the shape {}", index, y.shape);
    copy_line(x, {source++, 1, 1}, y, {index, 1, 1});
  });
}

DeformedColumns::DeformedColumns(Attributes& attributes)
    : window(Window::parse(attributes)),
      groups(take_groups(attributes, "group")),
      offset_groups(take_groups(attributes, "offset_group")) {}

std::string_view DeformedColumns::name() const { return "DeformConv"; }

InputUse DeformedColumns::input_use(size_t index) const {
  return index == 1 ? InputUse::shape_only : InputUse::elements;
}

void DeformedColumns::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void DeformedColumns::infer_shapes(const Inference& node) const {
  const Fact &x = node.input(0), &weights = node.input(1);
  require_rank_at_least(x, 3, "the input");
  require_rank(weights, x.rank(), "the tensor of weights");
  require(may_equal(x.shape[1], weights.shape[1] * groups) && may_divide(weights.shape[0], groups) &&
              may_divide(x.shape[1], offset_groups),
          "the input {} and the weights {} do not suit {} groups and {} offset groups", x.shape,
          weights.shape, groups, offset_groups);
  const Dims kernel = weights.shape.slice(2, x.rank());
  Dims shape = count_positions(window, x.shape.slice(2, x.rank()), kernel);
  require(std::equal(window.kernel.begin(), window.kernel.end(), kernel.begin(), may_equal),
          "attribute 'kernel_shape' is {}, but the weights have shape {}", window.kernel, weights.shape);
  node.output().set_shape({x.shape[0], groups, weights.shape[1] * product(kernel), product(shape)});
  shape.insert(0, product(kernel) * offset_groups);
  shape.insert(0, x.shape[0]);
  if (node.has(3)) require_shape(node.input(3), shape, "the mask");
  shape[1] = shape[1] * std::ssize(kernel);
  require_shape(node.input(2), shape, "the tensor of offsets");
}

void DeformedColumns::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const Shape image = x.shape.slice(2, x.rank()), kernel = node.input(1).shape.slice(2, x.rank());
  const Sliding sliding(window, image, kernel);
  const int64_t rank = std::ssize(image), pixels = element_count(image), tap_count = element_count(kernel);
  const int64_t columns = y.shape[3], channels = x.shape[1] / offset_groups;
  Shape tap(rank, 0), position(rank, 0);
  PerAxis<Taps> around(rank);
  // A row of the mask: one image, group of offsets and tap.
  for (int64_t row = 0; row < x.shape[0] * offset_groups * tap_count; ++row, advance(tap, kernel)) {
    const int64_t plane = row / tap_count * channels;
    for (int64_t column = 0; column < columns; ++column, advance(position, sliding.positions)) {
      for (int64_t axis = 0; axis < rank; ++axis) {
        around[axis] = Taps::linear(static_cast<double>(sliding.pixel(axis, position, tap)) +
                                    read<double>(node.input(2), (row * rank + axis) * columns + column));
      }
      interpolate(x, {plane * pixels, pixels, channels}, image, around, y,
                  {(plane * tap_count + row % tap_count) * columns + column, tap_count * columns, channels},
                  node.has(3) ? read<double>(node.input(3), row * columns + column) : 1);
    }
  }
}

std::string_view ColumnsToImage::name() const { return "Col2Im"; }

InputUse ColumnsToImage::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void ColumnsToImage::infer_types(const Inference& node) const {
  require_types(node, 0, types::any, 1);
  infer_rearranged_types(node);
}

void ColumnsToImage::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank(x, 3, "the input");
  require_rank(node.input(1), 1, "the image's shape");
  require_rank(node.input(2), 1, "the block's shape");
  const Integers image_list(node.input(1)), kernel_list(node.input(2));
  if (!image_list || !kernel_list) return;
  const Dims image = image_list.sizes(), kernel = kernel_list.sizes();
  require(!image.empty() && image.size() == kernel.size(), "the image {} and the block {} differ in rank",
          image, kernel);
  const Dim positions = product(count_positions(window, image, kernel)), taps = product(kernel);
  const Dim channels = exact_div(x.shape[1], taps);
  require(may_equal(x.shape[2], positions) &&
              (channels.is_constant() || !taps.is_constant() || !x.shape[1].is_constant()),
          "the input has shape {}; expected [batch, a multiple of {}, {}]", x.shape, taps, positions);
  Dims shape = image;
  shape.insert(0, channels);
  shape.insert(0, x.shape[0]);
  node.output().set_shape(shape);
}

void ColumnsToImage::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const Shape image = y.shape.slice(2, y.rank()), kernel = read_list(node.input(2));
  const Sliding sliding(window, image, kernel);
  const int64_t planes = y.shape[0] * y.shape[1], plane_size = x.size() / planes;
  // Each pixel gathers its own sum, so that it rounds once.
  const auto column_of = [&](const Shape& pixel, const Shape& tap) -> int64_t {
    int64_t column = 0;
    for (size_t i = 0; i < image.size(); ++i) {
      const WindowAxis& axis = sliding.axes[i];
      const int64_t start = pixel[i] + axis.pad_begin - tap[i] * axis.dilation;
      if (start < 0 || start % axis.stride != 0 || start / axis.stride >= axis.output) return -1;
      column = column * axis.output + start / axis.stride;
    }
    return column;
  };
  with_wide_type(y.type, [&]<class T>(T) {
    WideBlock<T> sums, values;
    Shape pixel(image.size(), 0), tap(image.size(), 0);
    for (int64_t first = 0; first < planes; first += block_size) {
      Line target = Line{0, element_count(image), planes}.block(first);
      do {
        std::fill_n(sums.begin(), target.count, 0);
        Line row = Line{0, plane_size, planes}.block(first);
        do {
          checkpoint(1);
          if (const int64_t column = column_of(pixel, tap); column >= 0) {
            load(x, row.moved(column), values.data());
            for (int64_t i = 0; i < row.count; ++i) sums[i] = plus(sums[i], values[i]);
          }
          row.offset += x.shape[2];
        } while (advance(tap, kernel));
        store(y, target, sums.data());
        ++target.offset;
      } while (advance(pixel, image));
    }
  });
}

}  // namespace plait
