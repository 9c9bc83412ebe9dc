// Small tensors made from C++ values, for the constants that lowering and rewrites add to a graph.
#pragma once

#include <algorithm>
#include <plait/tensor.hpp>
#include <vector>

namespace plait {

/// Of rank 0.
template <class T>
Tensor scalar_tensor(T value) {
  Tensor tensor(data_type_of<T>, std::span<const int64_t>());
  tensor.values<T>()[0] = value;
  return tensor;
}

/// Of rank 1.
template <class T>
Tensor list_tensor(const std::vector<T>& values) {
  Tensor tensor(data_type_of<T>, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.values<T>().begin());
  return tensor;
}

}  // namespace plait
