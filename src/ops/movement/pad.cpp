#include "ops/movement/pad.hpp"

#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using Mode = Pad::Mode;

// Far beyond any tensor, and small enough that sums of a few cannot overflow.
constexpr int64_t max_amount = int64_t{1} << 60;

/// The part of an input axis that cropping leaves, and where the output has it.
struct Kept {
  Kept() = default;
  Kept(int64_t size, int64_t before, int64_t after)
      : source(std::max<int64_t>(-before, 0)),
        target(std::max<int64_t>(before, 0)),
        count(std::max<int64_t>(size - source + std::min<int64_t>(after, 0), 0)) {}

  /// The input position for an output position, or -1 for the constant.
  int64_t source_of(int64_t position, Mode mode) const {
    const int64_t along = position - target;
    if (along >= 0 && along < count) return source + along;
    if (mode == Mode::constant) return -1;
    if (mode == Mode::edge || count == 1) return source + std::clamp<int64_t>(along, 0, count - 1);
    const int64_t period = mode == Mode::wrap ? count : 2 * (count - 1);
    const int64_t phase = along - floor_div(along, period) * period;
    return source + (phase < count ? phase : period - phase);
  }

  int64_t source = 0, target = 0, count = 0;
};

Dim padded_size(Dim size, Dim before, Dim after, Mode mode) {
  if (!before.is_constant() || !after.is_constant()) return Dim::unknown();
  for (const int64_t amount : {before.value(), after.value()}) {
    require<LimitError>(amount > -max_amount && amount < max_amount, "the padding {} is too large", amount);
  }
  const Dim padded = size + (before + after);
  if (!size.is_constant()) return padded;
  require(padded.value() >= 0, "pads of {} and {} crop more than an axis of size {} has", before, after,
          size);
  require(
      mode == Mode::constant || padded.is(0) || Kept(size.value(), before.value(), after.value()).count > 0,
      "pads of {} and {} leave no element of an axis of size {} to repeat", before, after, size);
  return padded;
}

void pad_row(const Arguments& node, Mode mode, const Kept& kept, int64_t source, int64_t target) {
  const TensorView &x = node.input(0), &y = node.output();
  const auto fill = [&](int64_t first, int64_t last) {
    if (mode != Mode::constant) {
      for (int64_t i = first; i < last; ++i)
        copy_line(x, {source + kept.source_of(i, mode), 1, 1}, y, {target + i, 1, 1});
    } else if (node.has(2) && node.input(2).size() == 1) {
      copy_line(node.input(2), {0, 0, last - first}, y, {target + first, 1, last - first});
    } else {
      fill_zero(y, target + first, last - first);
    }
  };
  if (source < 0 || kept.count == 0) return fill(0, y.shape.back());
  fill(0, kept.target);
  copy_line(x, {source + kept.source, 1, kept.count}, y, {target + kept.target, 1, kept.count});
  fill(kept.target + kept.count, y.shape.back());
}

OpPtr parse_pad(Attributes& attributes) {
  Pad op;
  op.mode = attributes.take_choice<Mode>("mode", {"constant", "reflect", "edge", "wrap"});
  return make_op(op);
}

constexpr OpEntry pad_entries[] = {{"Pad", parse_pad, 2, 4}};

}  // namespace

extern constinit const OpTable pad_ops{pad_entries};

std::string_view Pad::name() const { return "Pad"; }

InputUse Pad::input_use(size_t index) const {
  return index % 2 == 1 ? InputUse::decides_shape : InputUse::elements;
}

void Pad::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::movable, 1);
  require_types(node, 1, types::indices, 1);
  require_types(node, 3, types::indices, 1);
  if (node.has(2)) require_type_of(node, 2, 0);
}

void Pad::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  require_rank(node.input(1), 1, "the list of pads");
  // Some exporters write an empty tensor for an omitted value.
  if (node.has(2) && !product(node.input(2).shape).is(0)) require_scalar(node.input(2), "the constant value");
  const Integers pads(node.input(1));
  const auto given = node.has(3) ? Integers(node.input(3)).constants() : first_axes(shape.size());
  if (!pads || !given) return node.output().set_shape(Dims(shape.size(), Dim::unknown()));
  const Axes axes = resolve_distinct_axes(*given, shape.size());
  require(pads.size() == 2 * axes.size(), "there are {} pads; expected two for each of {} axes", pads.size(),
          axes.size());
  for (size_t i = 0; i < axes.size(); ++i)
    shape[axes[i]] = padded_size(shape[axes[i]], pads[i], pads[axes.size() + i], mode);
  node.output().set_shape(shape);
}

void Pad::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  if (x.rank() == 0) return copy_line(x, all_of(x), y, all_of(y));
  PerAxis<Kept> kept;
  for (const int64_t size : x.shape) kept.push_back({size, 0, 0});
  const Axes axes =
      node.has(3) ? resolve_distinct_axes(read_list(node.input(3)), x.rank()) : first_axes(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    kept[axes[i]] = {x.shape[axes[i]], read<int64_t>(node.input(1), i),
                     read<int64_t>(node.input(1), axes.size() + i)};
  }
  const Shape rows = y.shape.slice(0, y.rank() - 1);
  const Strides strides = dense_strides(x.shape);
  Shape row(rows.size(), 0);
  int64_t target = 0;
  do {
    int64_t source = 0;
    for (size_t axis = 0; axis < rows.size() && source >= 0; ++axis) {
      const int64_t along = kept[axis].source_of(row[axis], mode);
      source = along < 0 ? -1 : source + along * strides[axis];
    }
    pad_row(node, mode, kept.back(), source, target);
    target += y.shape.back();
  } while (advance(row, rows));
}

}  // namespace plait
