// Panels of block-quantised weights in the lanes of the target being compiled. Include it after every other
// header.
#pragma once

#include "kernels/block_arguments.hpp"
#include "kernels/simd/pieces.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

inline constexpr int block_panel_vectors = 2;
inline constexpr int64_t block_panel_width = block_panel_vectors * lanes;

/// One block of a panel.
struct PanelBlock {
  HWY_INLINE Vec scales(int64_t vector) const { return parameters(vector); }
  HWY_INLINE Vec zeros(int64_t vector) const {
    return layout.has_zeros ? parameters(block_panel_vectors + vector) : splat(layout.default_zero());
  }
  HWY_INLINE const uint32_t* words() const {
    return reinterpret_cast<const uint32_t*>(start + (layout.has_zeros ? 2 : 1) * layout.parameter_bytes() *
                                                         block_panel_width);
  }

  HWY_INLINE Vec parameters(int64_t vector) const {
    if (layout.parameters == Storage::floats)
      return load(reinterpret_cast<const float*>(start) + vector * lanes);
    const uint16_t* from = reinterpret_cast<const uint16_t*>(start) + vector * lanes;
    return layout.parameters == Storage::float16 ? load_narrow<Storage::float16>(from)
                                                 : load_narrow<Storage::bfloat16>(from);
  }

  const BlockLayout& layout;
  const std::byte* start;
};

// The entries of this target's table; see SimdTarget.
template <bool by_dot>
void multiply_blocks(const BlockProduct& product);
void multiply_thin_blocks(const PanelProduct& product, const BlockLayout& layout, int64_t done);
void round_row(const BlockLayout& layout, int64_t depth, const float* in, RoundedGroup* out);
void dequantize_blocks(const BlockLayout& layout, const std::byte* panel, int64_t vector, int64_t first,
                       int64_t terms, Rows out);

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
