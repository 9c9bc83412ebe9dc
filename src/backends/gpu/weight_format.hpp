// How a product's weights are stored on the device. Each format has programs of its own.
#pragma once

#include <plait/tensor.hpp>

namespace plait::gpu {

struct WeightFormat {
  static WeightFormat of_floats(DataType type) { return {type, static_cast<int>(8 * size_of(type))}; }
  static WeightFormat of_levels(int64_t bits) { return {DataType::uint8, static_cast<int>(bits)}; }

  bool is_quantized() const { return type == DataType::uint8; }

  DataType type = DataType::float32;  ///< of the tensor that they come from
  int bits = 32;
};

}  // namespace plait::gpu
