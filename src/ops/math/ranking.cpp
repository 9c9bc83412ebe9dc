#include "ops/math/ranking.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/sort_key.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// An element's place in an order, and then its index, which breaks ties.
using Ranked = std::pair<uint64_t, int64_t>;

void for_each_key(const TensorView& x, Line line, FunctionRef<void(uint64_t key, int64_t index)> visit) {
  int64_t index = 0;
  with_wide_type(x.type, [&]<class T>(T) {
    for_each_value<T>(x, line, [&](T value) { visit(sort_key(value), index++); });
  });
}

/// As in numpy, a NaN is both the largest and the smallest.
int64_t find_extreme(const TensorView& x, Line line, bool largest, bool last) {
  Ranked best{0, 0};
  for_each_key(x, line, [&](uint64_t key, int64_t index) {
    if (!largest && !(is_floating(x.type) && key == nan_key)) key = ~key;
    if (key > best.first || (last && key == best.first)) best = {key, index};
  });
  return best.second;
}

/// With no memory to sort in, each pass over the line takes the next batch in order, using a heap.
void select_top(const Arguments& node, bool largest, Line source, Line target) {
  std::array<Ranked, 1024> heap;
  Ranked taken{0, -1};
  for (int64_t done = 0; done < target.count;) {
    Ranked *const first = heap.data(), *last = first;
    const Ranked* const full = first + std::min(std::ssize(heap), target.count - done);
    for_each_key(node.input(0), source, [&](uint64_t key, int64_t index) {
      const Ranked item{largest ? ~key : key, index};
      if (item <= taken || (last == full && item > *first)) return;
      if (last == full) std::pop_heap(first, last--);
      *last++ = item;
      std::push_heap(first, last);
    });
    std::sort_heap(first, last);
    for (const Ranked* item = first; item != last; ++item, ++done) {
      if (node.wants(0))
        copy_line(node.input(0), {source.at(item->second), 1, 1}, node.output(), {target.at(done), 1, 1});
      if (node.wants(1)) write(node.output(1), target.at(done), item->second);
      taken = *item;
    }
  }
}

template <bool largest>
OpPtr parse_arg_extreme(Attributes& attributes) {
  ArgExtreme op;
  op.largest = largest;
  op.axis = attributes.take_or("axis", op.axis);
  op.keep_dims = attributes.take_flag("keepdims", true);
  op.last = attributes.take_flag("select_last_index");
  return make_op(op);
}

OpPtr parse_top_k(Attributes& attributes) {
  TopK op;
  op.axis = attributes.take_or("axis", op.axis);
  op.largest = attributes.take_flag("largest", true);
  attributes.take_flag("sorted");  // without it, any order will do
  return make_op(op);
}

constexpr OpEntry ranking_entries[] = {
    {"ArgMax", parse_arg_extreme<true>},
    {"ArgMin", parse_arg_extreme<false>},
    {"Hardmax", with_axis<Hardmax>},
    {"TopK", parse_top_k, 2, 2, 2},
};

}  // namespace

extern constinit const OpTable ranking_ops{ranking_entries};

std::string_view ArgExtreme::name() const { return largest ? "ArgMax" : "ArgMin"; }

void ArgExtreme::infer_types(const Inference& node) const {
  require_types(node, 0, types::numbers);
  node.output().type = DataType::int64;
}

void ArgExtreme::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  const size_t along = resolve_axis(axis, shape.size());
  require(!shape[along].is(0), "axis {} of {} has no element to choose", axis, shape);
  shape[along] = 1;
  if (!keep_dims) shape.erase(along);
  node.output().set_shape(shape);
}

void ArgExtreme::compute(const Arguments& node) const {
  const AroundAxis around(node.input(0).shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    write(node.output(), number, find_extreme(node.input(0), around.line(number), largest, last));
  }
}

std::string_view Hardmax::name() const { return "Hardmax"; }

void Hardmax::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void Hardmax::infer_shapes(const Inference& node) const { infer_shape_along(node, axis); }

void Hardmax::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  fill_zero(y, 0, y.size());
  const AroundAxis around(y.shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    const Line line = around.line(number);
    write(y, line.at(find_extreme(node.input(0), line, true, false)), 1.0);
  }
}

std::string_view TopK::name() const { return "TopK"; }

InputUse TopK::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void TopK::infer_types(const Inference& node) const {
  require_types(node, 0, types::numbers, 1);
  infer_rearranged_types(node);
  if (node.outputs.size() > 1) node.output(1).type = DataType::int64;
}

void TopK::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  Dim& size = shape[resolve_axis(axis, shape.size())];
  const Dim k = integer_scalar(node.input(1), "k");
  require(!k.is_constant() || (k.value() >= 0 && (!size.is_constant() || k.value() <= size.value())),
          "k is {}; expected 0 to {}, the size of axis {}", k, size, axis);
  size = k.value() < 0 ? Dim::unknown() : k;
  for (Fact& output : node.outputs) output.set_shape(shape);
}

void TopK::compute(const Arguments& node) const {
  const AroundAxis sources(node.input(0).shape, axis),
      targets(node.output(node.wants(0) ? 0 : 1).shape, axis);
  for (int64_t number = 0; number < sources.line_count(); ++number)
    select_top(node, largest, sources.line(number), targets.line(number));
}

}  // namespace plait
