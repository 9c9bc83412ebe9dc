// Exact convolution of 8-bit integers with constant weights, as a matrix product.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/integer_epilogue.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {

/// Each task copies the inputs of a few output pixels side by side, as unsigned bytes, and passes the panels
/// over them. A dense layer is a pointwise convolution, which is mostly read where it lies.
class IntegerConv {
 public:
  /// The weights must outlive it.
  IntegerConv(const Machine& machine, const ConvSize& size, const BytePanels& weights);
  size_t scratch_bytes() const;
  /// The rows of `in` are the pixels of all the images.
  void run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const;

 private:
  class Job;

  int64_t gathered_bytes() const;
  ConstBytes gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count, uint8_t* out) const;
  /// One row of taps, for some pixels of one line of the output. `line` is null in the padding.
  void gather_taps(ConstBytes line, const Levels& levels, int64_t x, int64_t count, Bytes out) const;

  const SimdTarget* simd_;
  const BytePanels* weights_;
  ConvSize size_;
  BlockedProduct blocks_;
  int64_t inner_first_, inner_last_;  // the outputs of a line whose taps all lie inside the input
};

}  // namespace plait::kernels
