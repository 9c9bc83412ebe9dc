#include "ops/gather.hpp"

#include "ops/families.hpp"
#include "ops/rules.hpp"
#include "ops/walk.hpp"

namespace plait {
namespace {

int64_t resolve_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

constexpr OpEntry entries[] = {{"Gather", with_axis<Gather>, 2, 2}};

}  // namespace

constinit const OpTable gather_ops = entries;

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

}  // namespace plait
