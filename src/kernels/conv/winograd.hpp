// 3x3 convolution by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.
//
// Transformed weights are four times as large, and on small maps reading them would cost more than is saved.
// So they are never stored: a chunk of a panel is transformed into the cache just before it is used. The
// direct algorithm reads the same packed weights, which leaves the choice between the two until the image's
// size is known.
//
// The transforms mix all 36 inputs of a tile. A tile in which that would let a large or non-finite pixel
// disturb outputs whose windows miss it is computed again, directly. Only its own inputs decide that.
#pragma once

#include "kernels/conv/conv.hpp"

namespace plait::kernels {

class WinogradConv {
 public:
  /// The run of channels with which the weights must be packed: the nine taps of a chunk are then read in
  /// order.
  static constexpr int64_t channel_run = 16;

  /// The `relative_cost` of large images with many channels.
  static constexpr double usual_cost = 0.4;

  /// For one group of 3x3 filters, with stride and dilation 1: its estimated time over that of DirectConv
  /// on the vector kernel. Only the shapes and the vector width decide.
  static double relative_cost(const SimdTarget& simd, const ConvSize& size);

  /// The weights are not stored as pieces.
  WinogradConv(const Machine& machine, const ConvSize& size, Storage storage);

  size_t scratch_bytes() const;
  /// Room that all threads share.
  int64_t shared_floats() const;
  void run(const Parallel& parallel, const ConvOperands& operands, float* shared) const;

 private:
  int64_t transformed_floats() const;
  WinogradPoints inputs_at(float* inputs, int64_t channel) const;
  uint8_t* uneven_marks(float* inputs) const;
  /// `tiles` start at this place in the block that `inputs` holds.
  void transform_inputs(const ConvOperands& operands, const WinogradTiles& tiles, float* inputs,
                        int64_t place) const;
  void multiply_strip(const ConvOperands& operands, int64_t tiles, float* inputs, int64_t filter,
                      Rows weights, const WinogradPoints& sums, float* widened) const;
  void finish_strip(const ConvOperands& operands, const WinogradTiles& tiles, float* inputs, int64_t filter,
                    float* scratch) const;
  void redo_uneven(const ConvOperands& operands, const WinogradTiles& tiles, const uint8_t* marks,
                   int64_t filter, float* scratch) const;
  WinogradTiles tiles_from(int64_t first, int64_t count) const;

  const SimdTarget* simd_;
  ConvSize size_;
  DirectConv direct_;
  int64_t tiles_, block_tiles_;
  int64_t strip_;  // filters that are finished together: a panel, or a part of one
  int64_t chunk_;
  int64_t own_tiles_ = 0;  // tiles that one task takes with all panels; 0 if the threads share each block
  int64_t input_stride_, weight_stride_, sum_stride_;  // between points
  int64_t widened_floats_ = 0;                         // room for weights that are stored narrow
};

}  // namespace plait::kernels
