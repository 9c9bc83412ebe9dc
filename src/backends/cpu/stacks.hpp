// Stacks of matrices, as products of computed tensors and attention read them.
#pragma once

#include "backends/common/place.hpp"
#include "kernels/product/pack.hpp"

namespace plait::cpu {

/// A stack of matrices, broadcast to these leading sizes.
inline Place stacked(const Place& place, Shape leading) {
  leading.push_back(place.shape[place.rank() - 2]);
  leading.push_back(place.shape.back());
  return place.broadcast_to(leading);
}

inline kernels::StridedMatrix matrix_of(const Place& place) {
  return {nullptr, place.shape[place.rank() - 2], place.shape.back(), place.strides[place.rank() - 2],
          place.strides.back()};
}

}  // namespace plait::cpu
