#include "kernels/rows/copy.hpp"

#include <cstring>

namespace plait::kernels {
namespace {

template <size_t bytes>
void copy_elements(int64_t count, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
}

}  // namespace

StridedCopy::StridedCopy(const SimdTarget& simd, LoopNest<2> nest, size_t element_bytes)
    : simd_(&simd), planes_(nest), element_bytes_(static_cast<int64_t>(element_bytes)) {
  columns_ = planes_.take_innermost();
  if ((element_bytes == sizeof(float) || element_bytes == 1) && columns_.strides[0] != 1 &&
      columns_.strides[1] == 1) {
    for (size_t level = 0; level < planes_.loops().size(); ++level) {
      if (planes_.loops()[level].strides[0] != 1) continue;
      rows_ = planes_.take(level);
      transposes_ = true;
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
    return simd_->transpose({extent.columns, extent.rows},
                            {reinterpret_cast<const float*>(from), columns_.strides[0]},
                            {reinterpret_cast<float*>(to), rows_.strides[1]});
  }
  const auto copy_row = element_bytes_ == 8   ? copy_elements<8>
                        : element_bytes_ == 4 ? copy_elements<4>
                        : element_bytes_ == 2 ? copy_elements<2>
                                              : copy_elements<1>;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* source = from + row * rows_.strides[0] * element_bytes_;
    std::byte* target = to + row * rows_.strides[1] * element_bytes_;
    if (columns_.strides[0] == 1 && columns_.strides[1] == 1) {
      std::memcpy(target, source, extent.columns * element_bytes_);
    } else {
      copy_row(extent.columns, source, columns_.strides[0] * element_bytes_, target,
               columns_.strides[1] * element_bytes_);
    }
  }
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
