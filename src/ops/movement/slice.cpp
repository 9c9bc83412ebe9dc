#include "ops/families.hpp"
#include "ops/movement/movement.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// The indices that a slice takes from an axis. A step that is never taken becomes 1, so that multiplying it
/// by a stride cannot overflow.
Line slice_axis(int64_t size, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step is 0");
  if (size == 0) return {};
  if (start < 0) start += size;
  if (end < 0) end += size;
  start = std::clamp<int64_t>(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  if (step > 0 ? end <= start : end >= start) return {};
  const int64_t count = (end - start + (step > 0 ? -1 : 1)) / step + 1;
  return {start, count == 1 ? 1 : step, count};
}

/// `list(index)` gives the elements of an input, or nothing if it is omitted.
template <class List>
Slice::Selection select_from(const Shape& shape, const List& list) {
  const Axes starts = *list(1), ends = *list(2);
  const Axes axes = list(3).value_or(first_axes(starts.size())),
             steps = list(4).value_or(Axes(starts.size(), 1));
  Slice::Selection selection{Shape(shape.size(), 0), Shape(shape.size(), 1)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = resolve_axis(axes[i], shape.size());
    const Line taken = slice_axis(shape[axis], starts[i], ends[i], steps[i]);
    selection.starts[axis] = taken.offset;
    selection.steps[axis] = taken.step;
  }
  return selection;
}

/// Exporters write "to the end" as the largest int32 or int64, and a size is taken to be below both.
bool takes_all(Dim size, Dim start, Dim end, Dim step) {
  return start.is(0) && step.is(1) && (end == size || (end.is_constant() && end.value() >= INT32_MAX));
}

constexpr OpEntry slice_entries[] = {{"Slice", plain<Slice>, 3, 5}};

}  // namespace

extern constinit const OpTable slice_ops{slice_entries};

std::string_view Slice::name() const { return "Slice"; }

InputUse Slice::input_use(size_t index) const { return shaped_by_later_inputs(index); }

Slice::Selection Slice::select(std::span<const Fact* const> inputs) {
  const Inference node{inputs, {}};
  return select_from(node.input(0).concrete_shape().value(), [&](size_t index) {
    return node.has(index) ? Integers(node.input(index)).constants() : std::nullopt;
  });
}

void Slice::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Slice::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  Fact& y = node.output();
  bool counted = true;
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (!node.has(index)) continue;
    const Fact& list = node.input(index);
    require(list.rank() == 1 && may_equal(list.shape[0], node.input(1).shape[0]),
            "input {} has shape {}; expected lists of one length for starts, ends, axes and steps", index,
            list.shape);
    counted = counted && list.shape[0].is_constant();
  }
  const Integers starts(node.input(1)), ends(node.input(2));
  std::optional<Axes> axes;
  if (counted) axes = node.has(3) ? Integers(node.input(3)).constants() : first_axes(starts.size());
  if (!axes) return y.set_shape(Dims(x.rank(), Dim::unknown()));

  y.set_shape(x.shape);
  axes = resolve_distinct_axes(*axes, x.rank());
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& size = y.shape[(*axes)[i]];
    const Dim start = starts[i], end = ends[i], step = node.has(4) ? Integers(node.input(4))[i] : 1;
    require(!step.is(0), "a step is 0");
    if (size.is_constant() && start.is_constant() && end.is_constant() && step.is_constant()) {
      const Line taken = slice_axis(size.value(), start.value(), end.value(), step.value());
      size = taken.count;
      if (const Integers values(x); values && x.rank() == 1)
        track(y, [&](size_t k) { return values[taken.at(k)]; });
    } else if (!takes_all(size, start, end, step)) {
      size = Dim::unknown();
    }
  }
}

void Slice::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const Selection selection = select_from(x.shape, [&](size_t index) {
    return node.has(index) ? std::optional(read_list(node.input(index))) : std::nullopt;
  });
  Strides strides = dense_strides(x.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    offset += selection.starts[axis] * strides[axis];
    strides[axis] *= selection.steps[axis];
  }
  copy_strided(x, offset, y.shape, strides, y);
}

}  // namespace plait
