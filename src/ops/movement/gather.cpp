#include "ops/movement/gather.hpp"

#include "ops/families.hpp"
#include "ops/support/indexing.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

OpPtr parse_gather_slices(Attributes& attributes) {
  const auto count = attributes.take_or<int64_t>("batch_dims", 0);
  require(count >= 0, "attribute 'batch_dims' is {}; expected 0 or more", count);
  GatherSlices op;
  op.batch_axes = count;
  return make_op(op);
}

constexpr OpEntry gather_entries[] = {
    {"Gather", with_axis<Gather>, 2, 2},
    {"GatherElements", with_axis<GatherElements>, 2, 2},
    {"GatherND", parse_gather_slices, 2, 2},
};

}  // namespace

extern constinit const OpTable gather_ops{gather_entries};

std::string_view Gather::name() const { return "Gather"; }

void Gather::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Gather::infer_shapes(const Inference& node) const {
  const Fact &data = node.input(0), &indices = node.input(1);
  const size_t along = resolve_axis(axis, data.rank());
  Dims shape = data.shape;
  shape.erase(along);
  for (size_t i = 0; i < indices.rank(); ++i) shape.insert(along + i, indices.shape[i]);
  node.output().set_shape(shape);

  const Integers values(data);
  if (!values || data.rank() != 1) return;
  const Integers positions(indices);
  track(node.output(), [&](size_t i) {
    const Dim position = positions[i];
    return position.is_constant() ? values[resolve_index(position.value(), data.shape[0].value())]
                                  : Dim::unknown();
  });
}

void Gather::compute(const Arguments& node) const {
  const TensorView &data = node.input(0), &indices = node.input(1), &y = node.output();
  const AroundAxis around(data.shape, axis);
  Line target{0, 1, around.inner};
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for_each_value<int64_t>(indices, all_of(indices), [&](int64_t index) {
      const int64_t row = outer * around.length + resolve_index(index, around.length);
      copy_line(data, {row * around.inner, 1, around.inner}, y, target);
      target.offset += around.inner;
    });
  }
}

std::string_view GatherElements::name() const { return "GatherElements"; }

void GatherElements::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void GatherElements::infer_shapes(const Inference& node) const {
  require_element_indices(node.input(0), node.input(1), axis);
  node.output().set_shape(node.input(1).shape);
}

void GatherElements::compute(const Arguments& node) const {
  for_each_indexed_element(node.input(0).shape, node.input(1), axis, [&](Line picked, Line dense) {
    copy_line(node.input(0), picked, node.output(), dense);
  });
}

std::string_view GatherSlices::name() const { return "GatherND"; }

void GatherSlices::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void GatherSlices::infer_shapes(const Inference& node) const {
  if (const auto shape = indexed_slices_shape(node.input(0), node.input(1), batch_axes))
    node.output().set_shape(*shape);
}

void GatherSlices::compute(const Arguments& node) const {
  for_each_indexed_slice(node.input(0).shape, node.input(1), batch_axes, [&](Line picked, Line dense) {
    copy_line(node.input(0), picked, node.output(), dense);
  });
}

}  // namespace plait
