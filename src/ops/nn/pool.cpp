#include "ops/nn/pool.hpp"

#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using PoolingKind = Pooling::Kind;

/// The cells of one window that lie inside the image.
struct Cells {
  Shape first, counts;
  double padded_count = 1;  ///< with the cells in the declared padding
};

Cells cells_at(const PerAxis<WindowAxis>& axes, const Shape& position) {
  Cells cells;
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const int64_t start = position[i] * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t end) {
      return std::clamp<int64_t>(ceil_div(end - start, axis.dilation), 0, axis.kernel);
    };
    cells.first.push_back(start + taps_before(0) * axis.dilation);
    cells.counts.push_back(taps_before(axis.input) - taps_before(0));
    cells.padded_count *= static_cast<double>(taps_before(axis.input + axis.pad_end));
  }
  return cells;
}

struct Pooled {
  double value = 0;
  int64_t offset = -1;  ///< of the maximum, within the image
};

Pooled pool_window(const Pooling& op, const TensorView& x, int64_t image, const PerAxis<WindowAxis>& axes,
                   const Cells& cells) {
  Pooled result{op.kind == PoolingKind::max ? -HUGE_VAL : 0};
  const int64_t count = element_count(cells.counts);
  const Shape rows = cells.counts.slice(0, axes.size() - 1);
  Shape row(axes.size(), 0);
  for (bool more = count > 0; more; more = advance(row, rows)) {
    int64_t offset = 0;
    for (size_t i = 0; i < axes.size(); ++i)
      offset = offset * axes[i].input + cells.first[i] + row[i] * axes[i].dilation;
    for_each_value<double>(x, {image + offset, axes.back().dilation, cells.counts.back()}, [&](double value) {
      if (op.kind != PoolingKind::max) {
        result.value += op.kind == PoolingKind::lp ? std::pow(std::fabs(value), op.p) : value;
      } else if (result.offset < 0 || value > result.value || (is_nan(value) && !is_nan(result.value))) {
        result = {value, offset};
      }
      offset += axes.back().dilation;
    });
  }
  if (op.kind == PoolingKind::average)
    result.value /= op.count_include_pad ? cells.padded_count : static_cast<double>(count);
  if (op.kind == PoolingKind::lp) result.value = std::pow(result.value, 1 / static_cast<double>(op.p));
  return result;
}

int64_t to_column_major(int64_t offset, const PerAxis<WindowAxis>& axes) {
  int64_t result = 0;
  for (size_t i = axes.size(); i-- > 0; offset /= axes[i].input)
    result = result * axes[i].input + offset % axes[i].input;
  return result;
}

template <PoolingKind kind, bool global>
OpPtr parse_pool(Attributes& attributes) {
  Pooling op;
  op.kind = kind;
  op.global = global;
  if (kind == PoolingKind::lp) op.p = attributes.take_or("p", op.p);
  require(op.p >= 1, "attribute 'p' is {}; expected 1 or more", op.p);
  if (global) return make_op(op);
  op.window = Window::parse(attributes);
  require(!op.window.kernel.empty(), "the required attribute 'kernel_shape' is missing");
  op.window.ceil_mode = attributes.take_flag("ceil_mode");
  if (kind == PoolingKind::average) op.count_include_pad = attributes.take_flag("count_include_pad");
  // PyTorch never counts the overhang, but has no dilated average. For that one, ONNX's test data counts it.
  op.window.pads_overhang = op.window.ceil_mode && op.count_include_pad && !all_are(op.window.dilations, 1);
  if (kind == PoolingKind::max) op.column_major_indices = attributes.take_flag("storage_order");
  return make_op(op);
}

// In the order of Pooling::Kind, which finds its name here.
constexpr OpEntry pool_entries[] = {
    {"MaxPool", parse_pool<PoolingKind::max, false>, 1, 1, 2},
    {"GlobalMaxPool", parse_pool<PoolingKind::max, true>},
    {"AveragePool", parse_pool<PoolingKind::average, false>},
    {"GlobalAveragePool", parse_pool<PoolingKind::average, true>},
    {"LpPool", parse_pool<PoolingKind::lp, false>},
    {"GlobalLpPool", parse_pool<PoolingKind::lp, true>},
};

}  // namespace

extern constinit const OpTable pool_ops{pool_entries};

std::string_view Pooling::name() const {
  return pool_entries[2 * static_cast<size_t>(kind) + (global ? 1 : 0)].name;
}

void Pooling::infer_types(const Inference& node) const {
  constexpr Types ordered{
      "a floating-point type, int8 or uint8", {DataType::int8, DataType::uint8}, types::floats.mask};
  node.output().type = common_type(node, 0, kind == PoolingKind::max ? ordered : types::floats);
  if (node.outputs.size() > 1) node.output(1).type = DataType::int64;
}

void Pooling::infer_shapes(const Inference& node) const {
  require_rank_at_least(node.input(0), 3, "the input");
  Dims shape = node.input(0).shape;
  window.require_axes(shape.size() - 2);
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] = global ? 1 : window.output_size(axis - 2, shape[axis], window.kernel[axis - 2]);
  }
  for (Fact& output : node.outputs) output.set_shape(shape);
}

void Pooling::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  PerAxis<WindowAxis> axes;
  Shape sizes;
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    const int64_t size = x.shape[axis];
    axes.push_back(global ? WindowAxis{.input = size, .kernel = size}
                          : window.resolve(axis - 2, size, window.kernel[axis - 2]));
    sizes.push_back(axes.back().output);
  }
  const int64_t input_area = AroundAxis(x.shape, 1).inner, output_area = element_count(sizes);
  Shape position(sizes.size(), 0);
  for (int64_t offset = 0; offset < output_area; ++offset, advance(position, sizes)) {
    const Cells cells = cells_at(axes, position);
    for (int64_t image = 0; image < x.shape[0] * x.shape[1]; ++image) {
      const Pooled result = pool_window(*this, x, image * input_area, axes, cells);
      if (node.wants(0)) write(node.output(), image * output_area + offset, result.value);
      if (!node.wants(1)) continue;
      int64_t index = result.offset;
      if (index >= 0)
        index = image * input_area + (column_major_indices ? to_column_major(index, axes) : index);
      write(node.output(1), image * output_area + offset, index);
    }
  }
}

}  // namespace plait
