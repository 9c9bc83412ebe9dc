#include "kernels/rows/copy.hpp"

#include "kernels/rows/move.hpp"

namespace plait::kernels {

/// On Zen 5, fetching ahead slows a transpose of 0.8 MB by a quarter, and speeds one of 8 MB threefold.
constexpr int64_t least_far_floats = int64_t{1} << 19;

StridedCopy::StridedCopy(const SimdTarget& simd, LoopNest<2> nest, size_t element_bytes)
    : simd_(&simd), planes_(nest), element_bytes_(static_cast<int64_t>(element_bytes)) {
  columns_ = planes_.take_innermost();
  if ((element_bytes == sizeof(float) || element_bytes == 1) && columns_.strides[0] != 1 &&
      columns_.strides[0] != 0 && columns_.strides[1] == 1) {
    for (size_t level = 0; level < planes_.loops().size(); ++level) {
      const auto& loop = planes_.loops()[level];
      // Fewer than 4 rows make no block, but floats that fill each pixel can be dealt out.
      const bool fills_pixels = element_bytes == sizeof(float) && loop.count == columns_.strides[0];
      if (loop.strides[0] != 1 || (loop.count < 4 && !fills_pixels)) continue;
      rows_ = planes_.take(level);
      transposes_ = true;
      is_large_ = nest.count() >= least_far_floats;
      return;
    }
  }
  rows_ = planes_.take_innermost();
}

void StridedCopy::copy_block(Extent extent, const std::byte* from, std::byte* to) const {
  if (transposes_ && element_bytes_ == 1) {
    return simd_->transpose_bytes({extent.columns, extent.rows},
                                  {reinterpret_cast<const uint8_t*>(from), columns_.strides[0]},
                                  {reinterpret_cast<uint8_t*>(to), rows_.strides[1]});
  }
  if (transposes_) {
    return (is_large_ ? simd_->transpose_part : simd_->transpose)(
        {extent.columns, extent.rows}, {reinterpret_cast<const float*>(from), columns_.strides[0]},
        {reinterpret_cast<float*>(to), rows_.strides[1]});
  }
  move_elements(element_bytes_, extent, from, {rows_.strides[0], columns_.strides[0]}, to,
                {rows_.strides[1], columns_.strides[1]});
}

void StridedCopy::run(const Parallel& parallel, const std::byte* from, std::byte* to) const {
  // A transpose reads down its rows, so it wants whole cache lines of them.
  for_blocks(parallel, planes_.count(), {rows_.count, columns_.count}, transposes_ ? 64 : 1,
             [&](const Block& block) {
               auto offsets = planes_.offsets(block.plane);
               for (size_t i = 0; i < 2; ++i)
                 offsets[i] += block.row * rows_.strides[i] + block.column * columns_.strides[i];
               copy_block(block.extent, from + offsets[0] * element_bytes_, to + offsets[1] * element_bytes_);
             });
}

}  // namespace plait::kernels
