// The two ways in which a tensor of indices addresses another, each shared by a gather and a scatter.
#pragma once

#include "base/function_ref.hpp"
#include "graph/fact.hpp"
#include "ops/support/elements.hpp"

namespace plait {

/// A negative index counts from the end. Throws Invalid if it is out of range.
inline int64_t resolve_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

/// Takes the addressed elements of the data, and their place among all the addressed ones.
using IndexedVisitor = FunctionRef<void(Line picked, Line dense)>;

/// GatherElements and ScatterElements: each index replaces its own position along one axis.
void require_element_indices(const Fact& data, const Fact& indices, int64_t axis);
void for_each_indexed_element(const Shape& data, const TensorView& indices, int64_t axis,
                              IndexedVisitor visit);

/// GatherND and ScatterND: the last axis of the indices holds positions along the axes of the data that
/// follow the batch axes. The shape is that of all the slices together, if its rank is known.
std::optional<Dims> indexed_slices_shape(const Fact& data, const Fact& indices, size_t batch_axes);
void for_each_indexed_slice(const Shape& data, const TensorView& indices, size_t batch_axes,
                            IndexedVisitor visit);

}  // namespace plait
