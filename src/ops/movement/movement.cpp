// Transpose, Expand, Concat and Split. Slice has a file of its own.
#include "ops/movement/movement.hpp"

#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// The size of one of Split's parts when none are given: only the last may be smaller.
int64_t even_part(int64_t size, size_t index, size_t parts) {
  const auto others = static_cast<int64_t>(parts) - 1;
  const int64_t usual = ceil_div(size, others + 1);
  require(usual * others <= size, "cannot split an axis of size {} into {} parts of size {}", size, parts,
          usual);
  return index + 1 < parts ? usual : size - usual * others;
}

OpPtr parse_transpose(Attributes& attributes) {
  Transpose op;
  op.perm = attributes.take_axes("perm");
  return make_op(op);
}

OpPtr parse_split(Attributes& attributes) {
  Split op;
  op.axis = attributes.take_or("axis", op.axis);
  if (const auto count = attributes.take<int64_t>("num_outputs")) {
    require(*count >= 1, "attribute 'num_outputs' is {}; expected 1 or more", *count);
    op.declared_outputs = *count;
  }
  return make_op(op);
}

OpPtr parse_concat(Attributes& attributes) {
  Concat op;
  op.axis = attributes.take_required<int64_t>("axis");
  return make_op(op);
}

constexpr OpEntry movement_entries[] = {
    {"Transpose", parse_transpose},
    {"Split", parse_split, 1, 2, OpEntry::many},
    {"Expand", plain<Expand>, 2, 2},
    {"Concat", parse_concat, 1, OpEntry::many},
};

}  // namespace

extern constinit const OpTable movement_ops{movement_entries};

std::string_view Transpose::name() const { return "Transpose"; }

Axes Transpose::permutation(size_t rank) const {
  if (!perm.empty()) return perm;
  Axes reversed = first_axes(rank);
  std::reverse(reversed.begin(), reversed.end());
  return reversed;
}

void Transpose::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Transpose::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  const Axes order = permutation(x.rank()), axes = first_axes(x.rank());
  require(std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()),
          "attribute 'perm' is {}, which is not an order of the axes of {}", order, x.shape);
  Dims shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  node.output().set_shape(shape);
}

void Transpose::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  copy_transposed(x, x.shape, permutation(x.rank()), node.output());
}

std::string_view Split::name() const { return "Split"; }

InputUse Split::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void Split::infer_types(const Inference& node) const {
  require(declared_outputs == 0 || declared_outputs == std::ssize(node.outputs),
          "attribute 'num_outputs' is {}, but the node has {} outputs", declared_outputs,
          node.outputs.size());
  infer_rearranged_types(node);
}

void Split::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  Dim& part = shape[resolve_axis(axis, shape.size())];
  const Dim whole = part;
  const auto parts = std::ssize(node.outputs);
  if (node.has(1)) {
    require(may_equal(product(node.input(1).shape), parts),
            "the list of sizes has shape {}, but the node has {} outputs", node.input(1).shape, parts);
  }
  Dim total = 0;
  for (int64_t i = 0; i < parts; ++i) {
    if (node.has(1)) {
      const Integers sizes(node.input(1));
      part = sizes ? sizes[i] : Dim::unknown();
      require(!part.is_constant() || part.value() >= 0, "part {} has the negative size {}", i, part);
      if (part.value() < 0) part = Dim::unknown();
    } else {
      part = whole.is_constant() ? even_part(whole.value(), i, parts) : exact_div(whole, parts);
    }
    total = total + part;
    node.output(i).set_shape(shape);
  }
  require(may_equal(total, whole), "the parts add up to {}, but axis {} has size {}", total, axis, whole);
}

void Split::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const AroundAxis around(x.shape, axis);
  int64_t start = 0;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const int64_t size =
        node.has(1) ? read<int64_t>(node.input(1), i) : even_part(around.length, i, node.outputs.size());
    if (node.wants(i)) {
      copy_strided(x, start * around.inner, {around.outer, size * around.inner},
                   {around.length * around.inner, 1}, node.output(i));
    }
    start += size;
  }
}

std::string_view Expand::name() const { return "Expand"; }

InputUse Expand::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void Expand::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Expand::infer_shapes(const Inference& node) const {
  // Exporters write one size as a scalar.
  if (node.input(1).rank() > 0) require_rank(node.input(1), 1, "the list of sizes");
  if (const Integers sizes(node.input(1)); sizes)
    node.output().set_shape(broadcast(node.input(0).shape, sizes.sizes()));
}

void Expand::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  copy_strided(x, 0, y.shape, stretched(x.shape, y.shape), y);
}

std::string_view Concat::name() const { return "Concat"; }

void Concat::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::movable);
}

AxisUse Concat::axis_use(const AxisQuestion& question) const {
  const size_t rank = question.output.rank();
  const bool is_apart = question.input().rank() == rank && question.axis != resolve_axis(axis, rank);
  return is_apart ? AxisUse::aligned(question.axis) : AxisUse();
}

void Concat::infer_shapes(const Inference& node) const {
  const Dims& first = (*std::ranges::max_element(node.inputs, {}, &Fact::rank))->shape;
  const size_t along = resolve_axis(axis, first.size());
  Dims shape = first;
  Dim length = 0;
  bool is_settled = false;  // by a part that is certain to add to the length
  for (const Fact* part : node.inputs) {
    if (part->rank() != first.size()) {
      require(part->rank() > 0 && may_equal(product(part->shape), 0), "cannot join {} and {} along axis {}",
              first, part->shape, axis);
      continue;
    }
    length = length + part->shape[along];
    const bool adds = part->shape[along].is_constant() && !part->shape[along].is(0);
    if (adds && !is_settled) shape = part->shape;
    for (size_t i = 0; adds && i < shape.size(); ++i) {
      require(i == along || may_equal(shape[i], part->shape[i]), "cannot join {} and {} along axis {}", shape,
              part->shape, axis);
      if (i != along) shape[i] = merge(shape[i], part->shape[i]);
    }
    is_settled = is_settled || adds;
  }
  // Any of the parts may turn out to be the only one that counts.
  for (size_t i = 0; !is_settled && !length.is(0) && i < shape.size(); ++i) {
    const auto differs = [&](const Fact* part) {
      return part->rank() == first.size() && part->shape[i] != first[i];
    };
    if (std::ranges::any_of(node.inputs, differs)) shape[i] = Dim::unknown();
  }
  shape[along] = length;
  Fact& y = node.output();
  y.set_shape(shape);

  const size_t count = along == 0 ? trackable_count(y) : 0;
  y.tracked.clear();
  if (count == 0) return;
  y.tracked.reserve(count);
  for (const Fact* part : node.inputs) {
    const Integers values(*part);
    for (size_t i = 0; values && i < values.size(); ++i) y.tracked.push_back(values[i]);
  }
  if (y.tracked.size() != count) y.tracked.clear();
}

void Concat::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  const AroundAxis around(y.shape, axis);
  int64_t start = 0;
  for (const TensorView& part : node.inputs) {
    const int64_t run = part.size() / around.outer;
    for (int64_t outer = 0; outer < around.outer; ++outer) {
      copy_line(part, {outer * run, 1, run}, y, {outer * around.length * around.inner + start, 1, run});
    }
    start += run;
  }
}

}  // namespace plait
