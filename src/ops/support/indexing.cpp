#include "ops/support/indexing.hpp"

#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {

void require_element_indices(const Fact& data, const Fact& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, data.rank());
  require_rank(indices, data.rank(), "the tensor of indices");
  for (size_t i = 0; i < data.rank(); ++i) {
    const Dim size = indices.shape[i], limit = data.shape[i];
    require(i == along || !size.is_constant() || !limit.is_constant() || size.value() <= limit.value(),
            "the indices {} are larger than the data {} on axis {}", indices.shape, data.shape, i);
  }
}

void for_each_indexed_element(const Shape& data, const TensorView& indices, int64_t axis,
                              IndexedVisitor visit) {
  const size_t along = resolve_axis(axis, data.size());
  Strides strides = dense_strides(data);
  const int64_t stride = std::exchange(strides[along], 0);
  Walk(indices.shape, {strides}).for_each_element([&](int64_t number, const Walk::Offsets& offsets) {
    visit({offsets[0] + resolve_index(read<int64_t>(indices, number), data[along]) * stride, 1, 1},
          {number, 1, 1});
  });
}

std::optional<Dims> indexed_slices_shape(const Fact& data, const Fact& indices, size_t batch_axes) {
  require_rank_at_least(data, batch_axes + 1, "the data");
  require_rank_at_least(indices, batch_axes + 1, "the tensor of indices");
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    require(may_equal(data.shape[axis], indices.shape[axis]),
            "the data {} and the indices {} differ on batch axis {}", data.shape, indices.shape, axis);
  }
  const Dim depth = indices.shape.back();
  if (!depth.is_constant()) return std::nullopt;
  const size_t first_kept = batch_axes + depth.value();
  require(first_kept <= data.rank(), "the indices {} address more axes than the data {} has", indices.shape,
          data.shape);
  Dims shape = indices.shape;
  shape.pop_back();
  for (size_t axis = first_kept; axis < data.rank(); ++axis) shape.push_back(data.shape[axis]);
  return shape;
}

void for_each_indexed_slice(const Shape& data, const TensorView& indices, size_t batch_axes,
                            IndexedVisitor visit) {
  const int64_t depth = indices.shape.back();
  const int64_t length = element_count(data.slice(batch_axes + depth, data.size()));
  const int64_t per_batch = element_count(indices.shape.slice(batch_axes, indices.rank() - 1));
  const int64_t count = element_count(indices.shape.slice(0, indices.rank() - 1));
  for (int64_t number = 0; number < count && length > 0; ++number) {
    int64_t slice = number / per_batch;
    const int64_t* size = data.data() + batch_axes;
    for_each_value<int64_t>(indices, {number * depth, 1, depth}, [&](int64_t index) {
      slice = slice * *size + resolve_index(index, *size);
      ++size;
    });
    visit({slice * length, 1, length}, {number * length, 1, length});
  }
}

}  // namespace plait
