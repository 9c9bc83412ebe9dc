// Operators that move no data unless they must: their outputs are strided views of their inputs.
#include "backends/common/views.hpp"

#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"

namespace plait {
namespace {

/// An order in which `in` can be viewed as `target`, and that is otherwise like its own: a channel shuffle
/// then leaves the channels last. Only the axes that the reshape merges have to lie side by side, in
/// row-major order.
Order order_for_reshape(const Place& in, const Shape& target) {
  const Order present = in.order();
  PerAxis<ptrdiff_t> depth(
      in.rank());  // for each axis, how far in the innermost of its group lies at present
  int64_t taken = 1;
  int64_t given = 1;
  ptrdiff_t innermost = 0;
  for (size_t axis = 0, first = 0, next = 0; axis < in.rank(); ++axis) {
    if (in.shape[axis] > 1)
      innermost = std::max(innermost, std::find(present.begin(), present.end(), axis) - present.begin());
    for (taken *= in.shape[axis]; given < taken; ++next) given *= target[next];
    if (given != taken) continue;
    for (; first <= axis; ++first) depth[first] = innermost;
    innermost = 0;
  }
  Order order = row_major(in.rank());
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return depth[a] < depth[b]; });
  return order;
}

bool lower_reshape(Lowering& lowering) {
  const Place in = lowering.input(0);
  const Shape shape = lowering.output_shape();
  auto view = in.reshaped(shape);
  if (!view) view = lowering.input(0, order_for_reshape(in, shape), Spacing::dense).reshaped(shape);
  lowering.alias(0, view.value());
  return true;
}

bool lower_slice(Lowering& lowering) {
  const Slice::Selection selection = Slice::select(lowering.facts());
  const Shape shape = lowering.output_shape();
  Place view = lowering.input(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view = view.sliced(axis, selection.starts[axis], shape[axis], selection.steps[axis]);
  }
  lowering.alias(0, view);
  return true;
}

bool lower_split(Lowering& lowering, int64_t along) {
  const Place in = lowering.input(0);
  const size_t axis = resolve_axis(along, in.rank());
  int64_t start = 0;
  for (size_t i = 0; i < lowering.output_count(); ++i) {
    const int64_t count = lowering.output_shape(i)[axis];
    lowering.alias(i, in.sliced(axis, start, count));
    start += count;
  }
  return true;
}

/// One index, known beforehand, picks a slice.
bool lower_gather(Lowering& lowering, int64_t along) {
  const Fact& data = *lowering.facts()[0];
  const Fact& indices = *lowering.facts()[1];
  const auto values = product(indices.shape).is(1) ? indices.known_integers() : std::nullopt;
  const size_t axis = resolve_axis(along, data.rank());
  const int64_t size = data.shape[axis].value();
  if (!values || values->front() < -size || values->front() >= size) return false;
  const int64_t index = values->front() + (values->front() < 0 ? size : 0);
  lowering.alias(0, lowering.input(0).sliced(axis, index, 1).reshaped(lowering.output_shape()).value());
  return true;
}

class ConcatKernel final : public Kernel {
 public:
  explicit ConcatKernel(int64_t axis) : axis_(axis) {}
  std::optional<int64_t> joined_axis() const override { return axis_; }

  bool lower(Lowering& lowering) const override {
    const Shape shape = lowering.output_shape();
    const size_t axis = resolve_axis(axis_, shape.size());
    // An empty input may have any shape.
    std::vector<size_t> inputs;
    for (size_t i = 0; i < lowering.facts().size(); ++i) {
      if (!product(lowering.facts()[i]->shape).is(0)) inputs.push_back(i);
    }
    // Calls `visit(input, its part of whole)` for each of them, until it returns false.
    const auto all_parts = [&](const Place& whole, const auto& visit) {
      int64_t start = 0;
      for (const size_t i : inputs) {
        const Place in = lowering.input(i);
        if (!visit(in, whole.sliced(axis, start, in.shape[axis]))) return false;
        start += in.shape[axis];
      }
      return true;
    };

    Place whole = lowering.input(inputs[0]);
    whole.shape = shape;
    if (all_parts(whole, [](const Place& in, const Place& part) { return in.is_same(part); })) {
      lowering.alias(0, whole);
      return true;
    }
    const size_t widest =
        std::ranges::max(inputs, {}, [&](size_t i) { return lowering.facts()[i]->shape[axis].value(); });
    return all_parts(lowering.output(0, lowering.input(widest).order(), Spacing::rows),
                     [&](const Place& in, const Place& part) {
                       if (!in.is_same(part)) lowering.copy(in, part);
                       return true;
                     });
  }

 private:
  int64_t axis_;
};

}  // namespace

KernelPtr compile_view(const Node& node) {
  const Op& op = *node.op;
  if (op.as<Reshape>() != nullptr) return make_kernel(&lower_reshape);
  if (op.as<Slice>() != nullptr) return make_kernel(&lower_slice);
  if (const auto* concat = op.as<Concat>()) return std::make_unique<ConcatKernel>(concat->axis);
  if (const auto* split = op.as<Split>()) {
    return make_kernel([axis = split->axis](Lowering& lowering) { return lower_split(lowering, axis); });
  }
  if (const auto* gather = op.as<Gather>(); gather != nullptr && node.input(1)->is_constant()) {
    return make_kernel([axis = gather->axis](Lowering& lowering) { return lower_gather(lowering, axis); });
  }
  if (const auto* transpose = op.as<Transpose>()) {
    return make_kernel([transpose](Lowering& lowering) {
      const Place in = lowering.input(0);
      lowering.alias(0, in.permuted(transpose->permutation(in.rank())));
      return true;
    });
  }
  if (op.as<Expand>() != nullptr) {
    return make_kernel([](Lowering& lowering) {
      lowering.alias(0, lowering.input(0).broadcast_to(lowering.output_shape()));
      return true;
    });
  }
  return nullptr;
}

}  // namespace plait
