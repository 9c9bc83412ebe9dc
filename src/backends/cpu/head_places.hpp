// The tensors of attention and rotary embedding, as a step keeps them.
#pragma once

#include "backends/cpu/product.hpp"

namespace plait::cpu {

/// A tensor of rank 4 whose last axis is consecutive.
struct HeadsAt {
  HeadsAt() = default;
  explicit HeadsAt(const Place& place)
      : address(place.address), strides{place.strides[0], place.strides[1], place.strides[2]} {}

  /// The rows along the third axis.
  kernels::Rows in(const Frame& frame, int64_t first, int64_t second) const {
    return kernels::Rows{frame.at(address), strides[2]}.at(0, first * strides[0] + second * strides[1]);
  }

  Address address;
  std::array<int64_t, 3> strides{};
};

/// A dense tensor of integers.
struct IntegersAt {
  IntegersAt(Lowering& lowering, size_t index) {
    const Place place = lowering.input(index, row_major(lowering.facts()[index]->rank()), Spacing::dense);
    address = place.address;
    type = place.type;
    count = place.size();
  }
  TensorView in(const Frame& frame) const { return {type, {count}, frame.at<std::byte>(address)}; }

  Address address;
  DataType type;
  int64_t count;
};

}  // namespace plait::cpu
