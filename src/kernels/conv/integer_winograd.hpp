// Exact 3x3 convolution of 8-bit integers by Winograd's F(4x4, 3x3), for x86 processors.
// It multiplies shorts, which is slower than bytes but needs no corrections, and a quarter as
// many. As for floats, the weights are transformed into the cache just before their use.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/integer_epilogue.hpp"
#include "kernels/product/pack_bytes.hpp"

namespace plait::kernels {

/// The filters less their zero points, as IntegerTileWeights reads them.
class TileFilters {
 public:
  /// For one group of 3x3 filters, with stride and dilation 1, and an output of so many pixels. None if the
  /// machine has a faster way, or if the weights or their sums could be too large.
  static std::optional<TileFilters> pack(const Machine& machine, const ByteMatrices& filters, int64_t pixels,
                                         Allocator allocate);

  const ByteMicroKernel& kernel() const { return *kernel_; }
  /// The channels, in whole units of the micro-kernel.
  int64_t depth() const { return depth_; }
  int64_t panel_bytes() const { return 9 * depth_ * kernel_->tile.columns; }
  const int8_t* panel(int64_t index) const {
    return static_cast<const int8_t*>(data_.get()) + index * panel_bytes();
  }
  const int32_t* column_sums() const { return column_sums_.data(); }

 private:
  const ByteMicroKernel* kernel_ = nullptr;
  int64_t depth_ = 0;
  std::shared_ptr<void> data_;
  std::vector<int32_t> column_sums_;
};

class IntegerWinograd {
 public:
  /// The filters must outlive it.
  IntegerWinograd(const Machine& machine, const ConvSize& size, const TileFilters& filters);
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const;

 private:
  /// A thread's scratch memory. Each of the first three has a row for each point.
  struct Room {
    RowsOf<int16_t> inputs, weights;
    Sums sums;
    int32_t* outputs;
    uint8_t* padding;
  };

  Room divide(std::byte* scratch) const;
  void multiply_panel(const Room& room, int64_t tiles, int64_t filter, int64_t column) const;
  void finish_group(const Room& room, const WinogradTiles& tiles, int64_t filter,
                    const IntegerEpilogue& epilogue) const;

  const SimdTarget* simd_;
  const TileFilters* filters_;
  ConvSize size_;
  int64_t group_;  // filters whose outputs are finished together
  int64_t tiles_, block_tiles_, task_filters_;
  int64_t input_stride_, weight_stride_, sum_stride_;  // between points, in words
};

}  // namespace plait::kernels
