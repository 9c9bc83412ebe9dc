#include "ops/movement/scatter.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/indexing.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using Reduction = Scatter::Reduction;

template <class T>
T combine(Reduction reduction, T old, T update) {
  if (reduction == Reduction::add) return plus(old, update);
  if (reduction == Reduction::mul) return times(old, update);
  return reduction == Reduction::max ? larger(old, update) : smaller(old, update);
}

template <bool by_elements>
OpPtr parse_scatter(Attributes& attributes) {
  Scatter op;
  if (by_elements) op.axis = attributes.take_or<int64_t>("axis", 0);
  op.reduction = attributes.take_choice<Reduction>("reduction", {"none", "add", "mul", "max", "min"});
  return make_op(op);
}

constexpr OpEntry scatter_entries[] = {
    {"ScatterElements", parse_scatter<true>, 3, 3},
    {"ScatterND", parse_scatter<false>, 3, 3},
    {"OneHot", with_axis<OneHot>, 3, 3},
};

}  // namespace

extern constinit const OpTable scatter_ops{scatter_entries};

std::string_view Scatter::name() const { return axis ? "ScatterElements" : "ScatterND"; }

void Scatter::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, reduction == Reduction::none ? types::movable : types::any, 1);
  require_types(node, 1, types::indices, 1);
  require_type_of(node, 2, 0);
}

void Scatter::infer_shapes(const Inference& node) const {
  const Fact &data = node.input(0), &indices = node.input(1);
  node.output().set_shape(data.shape);
  if (axis) require_element_indices(data, indices, *axis);
  const auto expected = axis ? indices.shape : indexed_slices_shape(data, indices, 0);
  if (!expected) return;
  const Dims& updates = node.input(2).shape;
  require(std::equal(updates.begin(), updates.end(), expected->begin(), expected->end(), may_equal),
          "the updates have shape {}; expected {}", updates, *expected);
}

void Scatter::compute(const Arguments& node) const {
  const TensorView &updates = node.input(2), &y = node.output();
  copy_line(node.input(0), all_of(y), y, all_of(y));
  const auto update = [&](Line picked, Line dense) {
    if (reduction == Reduction::none) return copy_line(updates, dense, y, picked);
    with_wide_type(y.type, [&]<class T>(T) {
      map_values<T>(y, y, picked,
                    [&](T old) { return combine(reduction, old, read<T>(updates, dense.offset++)); });
    });
  };
  if (axis) return for_each_indexed_element(y.shape, node.input(1), *axis, update);
  for_each_indexed_slice(y.shape, node.input(1), 0, update);
}

std::string_view OneHot::name() const { return "OneHot"; }

InputUse OneHot::input_use(size_t index) const {
  return index == 1 ? InputUse::decides_shape : InputUse::elements;
}

void OneHot::infer_types(const Inference& node) const {
  require_types(node, 0, types::numbers, 2);
  node.output().type = common_type(node, 2, types::any);
}

void OneHot::infer_shapes(const Inference& node) const {
  const Dim depth = integer_scalar(node.input(1), "the depth");
  require(!depth.is_constant() || depth.value() >= 0, "the depth is {}; expected 0 or more", depth);
  require(may_equal(product(node.input(2).shape), 2), "the values have shape {}; expected [2]",
          node.input(2).shape);
  Dims shape = node.input(0).shape;
  shape.insert(resolve_axis(axis, shape.size() + 1), depth.value() < 0 ? Dim::unknown() : depth);
  node.output().set_shape(shape);
}

void OneHot::compute(const Arguments& node) const {
  const TensorView &indices = node.input(0), &values = node.input(2), &y = node.output();
  copy_line(values, {0, 0, y.size()}, y, all_of(y));
  const AroundAxis around(y.shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    const auto index = read<int64_t>(indices, number);
    const int64_t least = indices.type == DataType::uint64 ? 0 : -around.length;
    if (index < least || index >= around.length) continue;
    copy_line(values, {1, 1, 1}, y, {around.line(number).at(resolve_index(index, around.length)), 1, 1});
  }
}

}  // namespace plait
