// Exact products of 8-bit integers: convolution and dense layers with packed weights, depthwise convolution,
// and the product of two computed matrices. All leave blocks of 32-bit sums to one epilogue.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {

/// What becomes of the sums of (left - its zero point) * (weights - theirs). See Rescale for the arithmetic.
struct IntegerEpilogue {
  /// Words are int32 or float32, as `rescale` says.
  enum class Result { words, bytes };

  /// Finishes a block whose first sum is that of this row and column. It may overwrite the sums.
  void apply(const Inner& inner, const IntegerInner& integers, int64_t row, int64_t column, Extent extent,
             Sums sums) const;

  Levels left;
  /// For the whole product; `apply` sets what differs from block to block. Here the activation may be of any
  /// kind, and the levels may have a scale.
  Rescale rescale;
  Result result = Result::words;
  void* out = nullptr;
  int64_t out_stride = 0;
};

/// Each task copies the inputs of a few output pixels side by side, as unsigned bytes, and passes the panels
/// over them. A dense layer is a pointwise convolution, which is mostly read where it lies.
class IntegerConv {
 public:
  IntegerConv(const Machine& machine, const ConvSize& size, bool is_signed);
  size_t scratch_bytes() const;
  /// The rows of `in` are the pixels of all the images.
  void run(const Workforce& workforce, ConstBytes in, const BytePanels& weights,
           IntegerEpilogue epilogue) const;

 private:
  ConstBytes gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count, uint8_t* out) const;

  const Inner* inner_;
  const IntegerInner* integers_;
  ConvSize size_;
  int64_t depth_;  // in whole windows
  int64_t block_rows_;
  bool reads_in_place_;
};

/// float32 holds every sum of this many products of two differences of bytes exactly.
inline constexpr int64_t exact_float_depth = 256;

/// Depthwise sums are short, and bytes would have to be interleaved to share an instruction. So this widens a
/// band of rows in the cache, and runs the float32 kernel: exact up to `exact_float_depth` taps.
class IntegerDepthwise {
 public:
  IntegerDepthwise(const Machine& machine, const ConvSize& size);
  size_t scratch_bytes() const;
  /// `weights` are less their zero points, from pack_depthwise. `zeros` are as many as the channels, in whole
  /// vectors.
  void run(const Workforce& workforce, ConstBytes in, const float* weights, const float* zeros,
           const IntegerEpilogue& epilogue) const;

 private:
  int64_t band_floats() const;

  const Inner* inner_;
  const IntegerInner* integers_;
  ConvSize size_;
  int64_t band_rows_;  // of the output
};

/// Packing with corrections pays only for constants. So this widens blocks of both factors, and runs the
/// float32 kernel over `exact_float_depth` at a time.
class IntegerMatMul {
 public:
  struct Factors {
    ConstBytes left, right;
    Levels right_levels;
    IntegerEpilogue epilogue;
  };

  IntegerMatMul(const Machine& machine, const ProductSize& size);
  static size_t scratch_bytes();
  void run(const Workforce& workforce, FunctionRef<Factors(int64_t group)> source) const;

 private:
  void multiply(const Factors& factors, int64_t row, int64_t column, Extent extent, std::byte* scratch) const;

  const Inner* inner_;
  const IntegerInner* integers_;
  ProductSize size_;
};

}  // namespace plait::kernels
