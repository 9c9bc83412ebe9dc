// Choosing a ByteMicroKernel for some 8-bit weights, and packing them into the panels that it reads.
#pragma once

#include <memory>
#include <vector>

#include "base/function_ref.hpp"
#include "kernels/machine.hpp"

namespace plait::kernels {

/// `groups` right-hand factors of [taps * channels, columns]. Columns count on from one group to the next.
/// Either each column's weights are consecutive, as [channel][tap], or there is one tap and the columns are
/// consecutive.
struct ByteMatrices {
  int64_t depth() const { return taps * channels; }
  /// A weight less its zero point.
  int at(int64_t tap, int64_t channel, int64_t column) const {
    return (data[tap + channel * channel_stride + column * column_stride] ^ levels.sign_bit()) -
           levels.from(column).unsigned_zero();
  }

  const uint8_t* data = nullptr;
  Levels levels;
  int64_t groups = 1, taps = 1, channels = 0, columns = 0;
  int64_t channel_stride = 0, column_stride = 0;
};

/// The fastest for these weights that the machine offers, and that the process is permitted to use.
const ByteMicroKernel& choose_byte_kernel(const Machine& machine, const ByteMatrices& matrices);

/// Gives memory that lasts as long as the result.
using Allocator = FunctionRef<std::shared_ptr<void>(int64_t bytes)>;

/// The weights less their zero points. Those take nine bits, so all but shorts are a sum of parts:
///
///     weight - zero = panel's byte + the column's shift + any corrections
class BytePanels {
 public:
  BytePanels() = default;
  BytePanels(const Machine& machine, const ByteMatrices& matrices, Allocator allocate);

  const ByteMicroKernel& kernel() const { return *kernel_; }
  /// In whole units of the micro-kernel. The weights beyond the true depth are zeros.
  int64_t depth() const { return depth_; }
  int64_t panel_bytes() const { return panel_bytes_; }
  /// Panels count on from one group to the next. The last of each group is padded.
  const int8_t* panel(int64_t index) const {
    return static_cast<const int8_t*>(data_.get()) + index * panel_bytes();
  }

  /// For each column, of its weights less their zero point, modulo 2^32.
  const int32_t* column_sums() const { return column_sums_.data(); }
  /// For each column; null if all are 0.
  const int32_t* shifts() const { return shifts_.empty() ? nullptr : shifts_.data(); }
  const std::vector<Correction>& corrections() const { return corrections_; }
  const int64_t* correction_starts() const { return correction_starts_.data(); }

 private:
  class Packer;

  const ByteMicroKernel* kernel_ = nullptr;
  int64_t depth_ = 0, panel_bytes_ = 0;
  std::shared_ptr<void> data_;
  std::vector<int32_t> column_sums_, shifts_;
  std::vector<Correction> corrections_;
  std::vector<int64_t> correction_starts_;
};

}  // namespace plait::kernels
