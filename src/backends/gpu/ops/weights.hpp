// Packs a product's constant factor on the host, for the life of a model: see parameters::Panels.
#pragma once

#include "backends/gpu/routine.hpp"
#include "base/memory.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait::gpu {

/// Matrices of float32, float16 or bfloat16, in a tensor that need not be aligned. Steps count elements. A
/// row of a matrix is a tap and a channel.
struct Weights {
  const Tensor& tensor;
  int64_t matrices = 1;  ///< they lie end to end
  int64_t taps = 1, channels = 1, columns = 1;
  int64_t channel_step = 0, column_step = 0;  ///< taps lie side by side
};

/// The inputs of a MatMulBlocks. `zeros` may be a handle to nothing.
struct BlockWeights {
  const MatMulBlocks& op;
  const Tensor &levels, &scales, &zeros;
};

struct PackedWeights {
  Memory words;
  size_t bytes = 0;
  parameters::Panels panels{};
};

PackedWeights pack_matrices(const Weights& weights, int64_t panel);
PackedWeights pack_blocks(const BlockWeights& weights, int64_t panel);

struct DeviceWeights {
  DeviceWeights() = default;
  DeviceWeights(StartedDevice& device, const PackedWeights& packed)
      : memory(device.upload(packed.words.data(), packed.bytes)), panels(packed.panels) {}

  DeviceMemory memory;
  parameters::Panels panels{};
};

/// For a GPU, the same numbers in float16 or bfloat16 if either holds them all exactly; or else the tensor.
Tensor narrowest(const Tensor& weights, const Variant& variant);

}  // namespace plait::gpu
