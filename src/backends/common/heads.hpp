// How the backends lay out the tensors of a DotProductAttention.
#pragma once

#include "backends/common/lowering.hpp"
#include "ops/nn/attention.hpp"

namespace plait {

/// Where heads of queries share their keys, every tensor is seen as [batch, groups, heads of a group, rows,
/// columns]. Keys and values then broadcast over a group, and are not copied.
class HeadGroups {
 public:
  HeadGroups(const Lowering& lowering, const DotProductAttention& op)
      : groups_(op.shares_heads ? lowering.facts()[DotProductAttention::keys]->shape[1].value() : 0) {}

  /// Of a tensor of rank 4, unless nothing is shared.
  Place split(Place place) const {
    if (groups_ == 0) return place;
    const int64_t members = place.shape[1] / groups_, stride = place.strides[1];
    place.shape[1] = groups_;
    place.shape.insert(2, members);
    place.strides[1] = members * stride;
    place.strides.insert(2, stride);
    return place;
  }

  /// Heads lie side by side in each row, so that the transpose and reshape that merge them move nothing.
  Place output(Lowering& lowering) const {
    const size_t rank = lowering.output_shape().size();
    Order order = row_major(rank);
    if (rank > 2) std::swap(order[rank - 3], order[rank - 2]);
    return split(lowering.output(0, order, Spacing::rows));
  }

 private:
  int64_t groups_;
};

}  // namespace plait
