// Packing 8-bit weights into the panels that a ByteMicroKernel reads.
#pragma once

#include <memory>
#include <vector>

#include "base/function_ref.hpp"
#include "kernels/product/micro_kernel.hpp"

namespace plait::kernels {

/// `groups` right-hand factors of [taps * channels, columns]. Columns count on from one group to the next.
struct ByteMatrices {
  /// A weight less its zero point.
  int at(int64_t tap, int64_t channel, int64_t column) const {
    return (data[tap + channel * channel_stride + column * column_stride] ^ levels.sign_bit()) -
           levels.from(column).unsigned_zero();
  }

  const uint8_t* data = nullptr;  ///< taps are consecutive
  Levels levels;
  int64_t groups = 1, taps = 1, channels = 0, columns = 0;
  int64_t channel_stride = 0, column_stride = 0;
};

/// The weights less their zero points. Those take nine bits, and corrections carry what a byte cannot.
class BytePanels {
 public:
  BytePanels() = default;
  BytePanels(const MicroKernel& kernel, const ByteMatrices& matrices,
             FunctionRef<std::shared_ptr<void>(int64_t bytes)> allocate);

  /// Panels count on from one group to the next. The last of each group is padded with zeros.
  BytePanel panel(int64_t index) const;
  /// Of the panel; 0 past the last.
  int64_t bytes(int64_t index) const;
  /// For each column, modulo 2^32.
  const int32_t* column_sums() const { return column_sums_.data(); }

 private:
  struct Start {
    int64_t byte = 0, correction = 0;
  };

  std::shared_ptr<void> data_;
  std::vector<Start> starts_;  // of each panel, and then the end
  std::vector<int32_t> windows_, column_sums_;
};

}  // namespace plait::kernels
