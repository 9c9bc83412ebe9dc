// The layouts in which kernels read their weights. Sources need not be aligned, so weights go straight from
// the model's file into them.
#pragma once

#include "kernels/simd_target.hpp"

namespace plait::kernels {

/// A right-hand factor, [depth, columns], at any strides.
struct StridedMatrix {
  const float* data = nullptr;
  int64_t depth = 0, columns = 0;
  int64_t depth_stride = 0, column_stride = 0;
};

/// A matrix is packed as panels of SimdTarget::panel_width columns, each [depth][width]. The last is as many
/// whole vectors wide as it needs, padded with zeros. So the panel at column c starts c * depth elements in.
inline int64_t packed_size(const SimdTarget& simd, int64_t depth, int64_t columns) {
  return depth * round_up(columns, simd.lanes);
}
void pack_panels(const SimdTarget& simd, const StridedMatrix& matrix, float* out);

struct FilterSize {
  int64_t filters = 0, channels = 0, taps = 0;
  int64_t run = 0;  ///< see ProductSize
};

/// Packs dense [filters][channels][taps] as a matrix of taps * channels rows, in the order
/// [run][tap][channel]. `room` is for one panel; without it, this allocates.
void pack_filters(const SimdTarget& simd, const float* filters, FilterSize size, float* out,
                  float* room = nullptr);

/// Packs dense [channels][taps], where the taps are those of all the channels in a group, as
/// DepthwiseRow::weights, in packed_size(taps, channels) elements.
void pack_depthwise(const SimdTarget& simd, const float* filters, int64_t channels, int64_t taps, float* out);

}  // namespace plait::kernels
