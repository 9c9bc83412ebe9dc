// Exact convolution of 8-bit integers with constant weights: as a matrix product, and depthwise.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/integer_epilogue.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {

/// Each task copies the inputs of a few output pixels side by side, as unsigned bytes, and passes the panels
/// over them. A dense layer is a pointwise convolution, which is mostly read where it lies.
class IntegerConv {
 public:
  IntegerConv(const Machine& machine, const ConvSize& size, bool is_signed);
  size_t scratch_bytes() const;
  /// The rows of `in` are the pixels of all the images.
  void run(const Parallel& parallel, ConstBytes in, const BytePanels& weights,
           IntegerEpilogue epilogue) const;

 private:
  ConstBytes gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count, uint8_t* out) const;

  const SimdTarget* simd_;
  const ByteMicroKernel* kernel_;
  ConvSize size_;
  int64_t depth_;  // in whole windows
  BlockedProduct blocks_;
  bool reads_in_place_;
};

/// Depthwise sums are short, and bytes would have to be interleaved to share an instruction. So this widens a
/// band of rows in the cache, and runs the float32 kernel: exact up to `exact_float_depth` taps.
class IntegerDepthwise {
 public:
  IntegerDepthwise(const Machine& machine, const ConvSize& size);
  size_t scratch_bytes() const;
  /// `weights` are less their zero points, from pack_depthwise. `zeros` are as many as the channels, in whole
  /// vectors.
  void run(const Parallel& parallel, ConstBytes in, const float* weights, const float* zeros,
           const IntegerEpilogue& epilogue) const;

 private:
  int64_t band_floats() const;

  const SimdTarget* simd_;
  ConvSize size_;
  int64_t band_rows_;  // of the output
};

}  // namespace plait::kernels
