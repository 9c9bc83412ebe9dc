// Exact depthwise convolution of 8-bit integers with constant weights.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/integer_epilogue.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {

/// The filters less their zero points, as PairedTaps reads them. An odd row of taps ends in a zero.
class PairedFilters {
 public:
  /// One task keeps a pointer for each pair.
  static constexpr int64_t most_taps = 256;

  PairedFilters() = default;
  /// Each of the matrices is one filter, whose rows have `row_taps` taps.
  PairedFilters(const SimdTarget& simd, const ByteMatrices& filters, int64_t row_taps);

  bool empty() const { return pairs_.empty(); }
  const uint32_t* pairs() const { return pairs_.data(); }
  const int32_t* column_sums() const { return column_sums_.data(); }

 private:
  std::vector<uint32_t> pairs_;
  std::vector<int32_t> column_sums_;
};

/// A task takes a few pixels and channels of several lines of the output. It widens each line of the input
/// that they read once, into a ring that stays in L1.
class IntegerDepthwise {
 public:
  /// The filters must outlive it.
  IntegerDepthwise(const Machine& machine, const ConvSize& size, const PairedFilters& filters);
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const;

 private:
  struct Piece {
    int64_t image, first_line, last_line, x, pixels, channel, channels;
  };

  /// The positions of a widened line for that many pixels of the output.
  int64_t positions(int64_t pixels) const {
    return (pixels - 1) * pixel_step_ + (row_pairs_ - 1) * pair_step_ + 1;
  }
  void widen_line(const Piece& piece, ConstBytes in, int64_t y, const Levels& levels, uint32_t* out) const;
  void run_piece(const Piece& piece, ConstBytes in, const IntegerEpilogue& epilogue,
                 std::byte* scratch) const;

  const SimdTarget* simd_;
  const PairedFilters* filters_;
  ConvSize size_;
  int64_t row_pairs_;
  int64_t channels_, pixels_, lines_;  // of a task
  /// Whether the pairs of a row of taps read the same widened pixels. If they lie too far apart, each has its
  /// own.
  bool shares_pixels_;
  int64_t pixel_step_, pair_step_;  // in positions of a widened line
};

}  // namespace plait::kernels
