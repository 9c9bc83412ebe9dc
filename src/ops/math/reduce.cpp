#include "ops/math/reduce.hpp"

#include <limits>

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using ReduceKind = Reduce::Kind;

/// The elements that one output is made of.
struct Group {
  template <class T, class Result, class F>
  Result fold(Result result, const F& combine) const {
    walk.for_each_run([&](const Walk::Run& run) {
      for_each_value<T>(x, run.operands[0].moved(offset), [&](T value) { result = combine(result, value); });
    });
    return result;
  }

  const TensorView& x;
  const Walk& walk;
  int64_t offset, count;
};

template <class T>
T mean(const Group& group) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, double>;
  if (std::is_integral_v<T> && group.count == 0) return 0;
  return static_cast<T>(group.fold<T>(Sum{0}, [](Sum sum, T value) { return sum + value; }) / group.count);
}

/// The reductions that keep integers exact.
template <class T>
T reduce_exact(ReduceKind kind, const Group& group) {
  if (kind == ReduceKind::mean) return mean<T>(group);
  T start = kind == ReduceKind::prod ? 1 : 0;
  if (kind == ReduceKind::max || kind == ReduceKind::min) start = read<T>(group.x, group.offset);
  return group.fold<T>(start, [kind](T result, T value) {
    // clang-format off
    switch (kind) {
      case ReduceKind::max: return larger(result, value);
      case ReduceKind::min: return smaller(result, value);
      case ReduceKind::prod: return times(result, value);
      case ReduceKind::l1: return plus(result, magnitude(value));
      case ReduceKind::sum_square: return plus(result, times(value, value));
      default: return plus(result, value);
    }
    // clang-format on
  });
}

double log_sum_exp(const Group& group) {
  const double peak = group.fold<double>(-HUGE_VAL, larger<double>);
  if (!std::isfinite(peak)) return peak;
  return peak + std::log(group.fold<double>(
                    0.0, [peak](double sum, double value) { return sum + std::exp(value - peak); }));
}

void reduce(ReduceKind kind, const Group& group, const TensorView& y, int64_t offset) {
  if (kind == ReduceKind::l2)
    return write(y, offset, std::sqrt(reduce_exact<double>(ReduceKind::sum_square, group)));
  if (kind == ReduceKind::log_sum)
    return write(y, offset, std::log(reduce_exact<double>(ReduceKind::sum, group)));
  if (kind == ReduceKind::log_sum_exp) return write(y, offset, log_sum_exp(group));
  // An infinity is stored as an integer type's limit.
  if (group.count == 0 && kind == ReduceKind::min) return write(y, offset, HUGE_VAL);
  if (group.count == 0 && kind == ReduceKind::max)
    return write(y, offset, y.type == DataType::boolean ? 0 : -HUGE_VAL);
  with_wide_type(y.type, [&]<class T>(T) { write(y, offset, reduce_exact<T>(kind, group)); });
}

template <ReduceKind kind>
OpPtr parse_reduce(Attributes& attributes) {
  Reduce op;
  op.kind = kind;
  op.keep_dims = attributes.take_flag("keepdims", true);
  op.noop_with_empty_axes = attributes.take_flag("noop_with_empty_axes");
  return make_op(op);
}

// In the order of Reduce::Kind, which finds its name here.
constexpr OpEntry reduce_entries[] = {
    {"ReduceSum", parse_reduce<ReduceKind::sum>, 1, 2},
    {"ReduceMean", parse_reduce<ReduceKind::mean>, 1, 2},
    {"ReduceMax", parse_reduce<ReduceKind::max>, 1, 2},
    {"ReduceMin", parse_reduce<ReduceKind::min>, 1, 2},
    {"ReduceProd", parse_reduce<ReduceKind::prod>, 1, 2},
    {"ReduceL1", parse_reduce<ReduceKind::l1>, 1, 2},
    {"ReduceL2", parse_reduce<ReduceKind::l2>, 1, 2},
    {"ReduceLogSum", parse_reduce<ReduceKind::log_sum>, 1, 2},
    {"ReduceLogSumExp", parse_reduce<ReduceKind::log_sum_exp>, 1, 2},
    {"ReduceSumSquare", parse_reduce<ReduceKind::sum_square>, 1, 2},
};

}  // namespace

extern constinit const OpTable reduce_ops{reduce_entries};

std::string_view Reduce::name() const { return reduce_entries[static_cast<size_t>(kind)].name; }

InputUse Reduce::input_use(size_t index) const { return shaped_by_later_inputs(index); }

PerAxis<bool> Reduce::reduced_axes(std::span<const int64_t> axes, size_t rank) const {
  PerAxis<bool> reduced(rank, axes.empty() && !noop_with_empty_axes);
  for (const int64_t axis : axes) reduced[resolve_axis(axis, rank)] = true;
  return reduced;
}

void Reduce::infer_types(const Inference& node) const {
  node.output().type = common_type(
      node, 0, kind == ReduceKind::max || kind == ReduceKind::min ? types::any : types::numbers, 1);
  require_types(node, 1, types::indices);
}

void Reduce::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  const auto axes = node.has(1) ? Integers(node.input(1)).constants() : Axes();
  if (!axes) {
    if (keep_dims) node.output().set_shape(Dims(x.rank(), Dim::unknown()));
    return;
  }
  const PerAxis<bool> reduced = reduced_axes(*axes, x.rank());
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : x.shape[axis]);
  }
  node.output().set_shape(shape);
}

AxisUse Reduce::axis_use(const AxisQuestion& question) const {
  const Inference node{question.inputs, {}};
  const auto axes = node.has(1) ? Integers(node.input(1)).constants() : Axes();
  if (!axes) return {};
  const PerAxis<bool> reduced = reduced_axes(*axes, node.input(0).rank());
  Axes sources;  // for each axis of the output, that of the input
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    if (keep_dims || !reduced[axis]) sources.push_back(static_cast<int64_t>(axis));
  }
  const int64_t source = sources[question.axis];
  return reduced[source] ? AxisUse() : question.first_input_along(source);
}

void Reduce::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const PerAxis<bool> reduced = reduced_axes(node.has(1) ? read_list(node.input(1)) : Axes(), x.rank());
  Shape kept = x.shape, folded = x.shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) (reduced[axis] ? kept : folded)[axis] = 1;
  const Strides strides = dense_strides(x.shape);
  const Walk within(folded, {strides});
  const int64_t count = element_count(folded);
  Walk(kept, {strides}).for_each_element([&](int64_t offset, const Walk::Offsets& first) {
    reduce(kind, {x, within, first[0], count}, node.output(), offset);
  });
}

}  // namespace plait
