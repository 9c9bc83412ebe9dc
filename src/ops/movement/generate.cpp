#include "ops/movement/generate.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

size_t clamp_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  return std::clamp<int64_t>(axis < 0 ? axis + count : axis, 0, count);
}

Dim integer_range_size(Dim start, Dim limit, Dim delta) {
  require(!delta.is(0), "the delta is 0");
  if (!start.is_constant() || !limit.is_constant() || !delta.is_constant()) {
    return start.is(0) && limit.value() > 0 && delta.is_constant() && delta.value() > 0
               ? exact_div(limit, delta)
               : Dim::unknown();
  }
  const bool rises = delta.value() > 0;
  const int64_t low = (rises ? start : limit).value(), high = (rises ? limit : start).value();
  if (high <= low) return 0;
  const uint64_t count =
      (static_cast<uint64_t>(minus(high, low)) - 1) / static_cast<uint64_t>(magnitude(delta.value())) + 1;
  require<LimitError>(count <= INT64_MAX, "a range of {} elements is too long", count);
  return static_cast<int64_t>(count);
}

Dim real_range_size(const Fact& first, const Fact& last, const Fact& step) {
  if (!first.constant || !last.constant || !step.constant) return Dim::unknown();
  const auto start = read<double>(view_of(first.constant)), limit = read<double>(view_of(last.constant));
  const auto delta = read<double>(view_of(step.constant));
  require(delta != 0, "the delta is 0");
  // ONNX's own shape inference subtracts in the element type and divides in double.
  const double distance = first.type == DataType::float64 ? limit - start : static_cast<float>(limit - start);
  const double count = std::ceil(distance / delta);
  require(count < 0x1p63, "the range from {} to {} in steps of {} has no end", start, limit, delta);
  return static_cast<int64_t>(std::max(count, 0.0));
}

OpPtr parse_shape(Attributes& attributes) {
  ShapeOf op;
  op.start = attributes.take_or("start", op.start);
  op.end = attributes.take_or("end", op.end);
  return make_op(op);
}

OpPtr parse_constant_of_shape(Attributes& attributes) {
  ConstantOfShape op;
  op.value = attributes.take_or("value", Tensor());
  require(!op.value || op.value.size() == 1, "attribute 'value' has {} elements; expected 1",
          op.value.size());
  op.value = op.value.clone();
  return make_op(op);
}

OpPtr parse_range(Attributes& attributes) {
  attributes.take<int64_t>("stash_type");  // double is at least as precise as any that it may ask for
  return make_op(Range());
}

constexpr OpEntry generate_entries[] = {
    {"Shape", parse_shape},
    {"Size", plain<SizeOf>},
    {"ConstantOfShape", parse_constant_of_shape},
    {"Range", parse_range, 3, 3},
};

}  // namespace

extern constinit const OpTable generate_ops{generate_entries};

std::string_view ShapeOf::name() const { return "Shape"; }

void ShapeOf::infer_types(const Inference& node) const { node.output().type = DataType::int64; }

void ShapeOf::infer_shapes(const Inference& node) const {
  const Dims& sizes = node.input(0).shape;
  const size_t first = clamp_axis(start, sizes.size()), last = std::max(first, clamp_axis(end, sizes.size()));
  node.output().set_shape({static_cast<int64_t>(last - first)});
  track(node.output(), [&](size_t i) { return sizes[first + i]; });
}

void ShapeOf::compute(const Arguments& node) const {
  const Shape& sizes = node.input(0).shape;
  store(node.output(), all_of(node.output()), sizes.data() + clamp_axis(start, sizes.size()));
}

std::string_view SizeOf::name() const { return "Size"; }

void SizeOf::infer_types(const Inference& node) const { node.output().type = DataType::int64; }

void SizeOf::infer_shapes(const Inference& node) const {
  node.output().set_shape({});
  track(node.output(), [&](size_t) { return product(node.input(0).shape); });
}

void SizeOf::compute(const Arguments& node) const { write(node.output(), 0, node.input(0).size()); }

std::string_view ConstantOfShape::name() const { return "ConstantOfShape"; }

void ConstantOfShape::infer_types(const Inference& node) const {
  require_types(node, 0, types::indices);
  node.output().type = value ? value.type() : DataType::float32;
}

void ConstantOfShape::infer_shapes(const Inference& node) const {
  require_rank(node.input(0), 1, "the list of sizes");
  if (const Integers sizes(node.input(0)); sizes) node.output().set_shape(sizes.sizes());
}

void ConstantOfShape::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  if (!value) return fill_zero(y, 0, y.size());
  copy_line(view_of(value), {0, 0, y.size()}, y, all_of(y));
}

std::string_view Range::name() const { return "Range"; }

void Range::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::signed_numbers);
}

void Range::infer_shapes(const Inference& node) const {
  const Fact &start = node.input(0), &limit = node.input(1), &delta = node.input(2);
  const Dim first = integer_scalar(start, "the start"), last = integer_scalar(limit, "the limit");
  const Dim step = integer_scalar(delta, "the delta");
  node.output().set_shape({is_floating(start.type) ? real_range_size(start, limit, delta)
                                                   : integer_range_size(first, last, step)});
}

void Range::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  with_wide_type(y.type, [&]<class T>(T) {
    const T start = read<T>(node.input(0)), delta = read<T>(node.input(2));
    WideBlock<T> values;
    for (int64_t first = 0; first < y.shape[0]; first += block_size) {
      const Line part = all_of(y).block(first);
      for (int64_t i = 0; i < part.count; ++i)
        values[i] = plus(start, times(static_cast<T>(first + i), delta));
      store(y, part, values.data());
    }
  });
}

}  // namespace plait
