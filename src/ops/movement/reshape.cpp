#include "ops/movement/reshape.hpp"

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using ReshapeKind = Reshape::Kind;

/// True if `size` is 0 whenever the symbolic `value` is.
bool vanishes_with(Dim size, Dim value) {
  return !exact_div(size, exact_div(value, value.value())).is_unknown();
}

Dims reshaped(const Dims& input, const Integers& list, bool allow_zero) {
  Dims wanted(list.size());
  for (size_t i = 0; i < list.size(); ++i) wanted[i] = list[i];
  Dims shape = wanted;
  size_t open = 0, open_count = 0, free_count = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    Dim& size = shape[i];
    if (size.is(0) && !allow_zero) {
      require(i < input.size(), "cannot reshape {} to {}: there is no axis {} to copy", input, wanted, i);
      size = input[i];
      continue;
    }
    require(!size.is_constant() || size.value() >= -1, "cannot reshape {} to {}: a size is negative", input,
            wanted);
    free_count += size.is(-1) ? 1 : 0;
    // A symbol that turns out to be 0 copies the input's size instead of standing for itself.
    const bool may_copy =
        !size.is_constant() && !allow_zero && i < input.size() && !vanishes_with(input[i], size);
    if (size.value() < 0 || size.is_unknown() || may_copy) {
      size = Dim::unknown();
      open = i;
      ++open_count;
    }
  }
  require(free_count <= 1, "cannot reshape {} to {}: only one size may be -1", input, wanted);

  const Dim count = product(input);
  if (open_count == 1) {
    shape[open] = 1;
    const Dim rest = product(shape), quotient = exact_div(count, rest);
    const bool is_free = wanted[open].is(-1);
    require(!is_free || !rest.is(0), "cannot reshape {} to {}: beside a size of 0, -1 is ambiguous", input,
            wanted);
    require(!count.is_constant() || !rest.is_constant() || rest.is(0) || !quotient.is_unknown(),
            "cannot reshape {} to {}: {} elements do not divide by {}", input, wanted, count, rest);
    // If the other sizes may be 0, the number of elements does not tell whether a symbol was 0 and copied.
    shape[open] = is_free || rest.is_constant() ? quotient : Dim::unknown();
  }
  require(may_equal(count, product(shape)), "cannot reshape {} to {}: the numbers of elements differ", input,
          wanted);
  return shape;
}

Dims flattened(const Dims& input, int64_t axis) {
  const size_t border = axis == std::ssize(input) ? input.size() : resolve_axis(axis, input.size());
  const std::span<const Dim> sizes(input);
  return {product(sizes.first(border)), product(sizes.subspan(border))};
}

std::optional<Dims> without_ones(const Dims& input) {
  Dims shape;
  for (const Dim size : input) {
    if (!size.is_constant()) return std::nullopt;
    if (!size.is(1)) shape.push_back(size);
  }
  return shape;
}

std::optional<Dims> unsqueezed(Dims shape, const Integers& list) {
  if (!list) return std::nullopt;
  const size_t rank = shape.size() + list.size();
  const auto given = list.constants();
  if (!given) return Dims(rank, Dim::unknown());
  const Axes axes = resolve_distinct_axes(*given, rank);
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) != 0) shape.insert(axis, 1);
  }
  return shape;
}

/// An axis may be named twice, so the length of a list of unknown axes does not give the rank.
std::optional<Dims> squeezed(const Dims& shape, const Integers& list) {
  const auto given = list.constants();
  if (!given) {
    if (!list || list.size() > 1 || shape.empty()) return std::nullopt;
    return Dims(shape.size() - 1, Dim::unknown());
  }
  Axes axes;
  for (const int64_t axis : *given) axes.push_back(static_cast<int64_t>(resolve_axis(axis, shape.size())));
  Dims kept;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool removed = std::count(axes.begin(), axes.end(), axis) != 0;
    require(!removed || may_equal(shape[axis], 1), "cannot remove axis {} of {}: its size is not 1", axis,
            shape);
    if (!removed) kept.push_back(shape[axis]);
  }
  return kept;
}

std::optional<Dims> output_shape(const Reshape& op, const Inference& node) {
  const Dims& input = node.input(0).shape;
  if (op.kind == ReshapeKind::identity) return input;
  if (op.kind == ReshapeKind::flatten) return flattened(input, op.axis);
  if (!node.has(1)) return without_ones(input);
  const Integers list(node.input(1));
  if (op.kind == ReshapeKind::squeeze) return squeezed(input, list);
  if (op.kind == ReshapeKind::unsqueeze) return unsqueezed(input, list);
  require_rank(node.input(1), 1, "the list of sizes");
  if (!list) return std::nullopt;
  return reshaped(input, list, op.allow_zero);
}

OpPtr parse_reshape(Attributes& attributes) {
  Reshape op(ReshapeKind::reshape);
  op.allow_zero = attributes.take_flag("allowzero");
  return make_op(op);
}

OpPtr parse_flatten(Attributes& attributes) {
  Reshape op(ReshapeKind::flatten);
  op.axis = attributes.take_or("axis", op.axis);
  return make_op(op);
}

// In the order of Reshape::Kind, which finds its name here.
constexpr OpEntry reshape_entries[] = {
    {"Identity", plain<Reshape, ReshapeKind::identity>},
    {"Reshape", parse_reshape, 2, 2},
    {"Flatten", parse_flatten},
    {"Squeeze", plain<Reshape, ReshapeKind::squeeze>, 1, 2},
    {"Unsqueeze", plain<Reshape, ReshapeKind::unsqueeze>, 2, 2},
};

}  // namespace

extern constinit const OpTable reshape_ops{reshape_entries};

std::string_view Reshape::name() const { return reshape_entries[static_cast<size_t>(kind)].name; }

InputUse Reshape::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void Reshape::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Reshape::infer_shapes(const Inference& node) const {
  const auto shape = output_shape(*this, node);
  if (!shape) return;
  node.output().set_shape(*shape);
  if (const Integers values(node.input(0)); values) track(node.output(), [&](size_t i) { return values[i]; });
}

/// A first axis that keeps its size keeps its elements too, if the node takes that size from its input.
AxisUse Reshape::axis_use(const AxisQuestion& question) const {
  const Inference node{question.inputs, {}};
  if (kind == ReshapeKind::identity) return question.broadcasts();
  if (question.axis != 0 || node.input(0).rank() == 0) return {};
  if (kind == ReshapeKind::flatten) return axis == 1 ? question.first_input_along(0) : AxisUse();
  const auto list = node.has(1) ? Integers(node.input(1)).constants() : std::nullopt;
  if (!list) return {};
  const int64_t rank = std::ssize(kind == ReshapeKind::squeeze ? node.input(0).shape : question.output.shape);
  const bool follows_input = kind == ReshapeKind::reshape
                                 ? (*list)[0] == -1 || ((*list)[0] == 0 && !allow_zero)
                                 : std::none_of(list->begin(), list->end(),
                                                [&](int64_t named) { return named == 0 || named == -rank; });
  return follows_input ? question.first_input_along(0) : AxisUse();
}

void Reshape::compute(const Arguments& node) const {
  copy_line(node.input(0), all_of(node.input(0)), node.output(), all_of(node.output()));
}

}  // namespace plait
