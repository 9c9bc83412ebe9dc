// This target's table of loops, and the descriptions of its matrix micro-kernels.
#include "engine/pool/float_mode.hpp"
#include "kernels/simd/bytes.hpp"
#include "kernels/simd_target.hpp"

namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr Features needs = HWY_TARGET == HWY_AVX3   ? feature::avx2 | feature::avx512
                           : HWY_TARGET == HWY_AVX2 ? feature::avx2
                           : HWY_TARGET == HWY_NEON ? feature::neon
                                                    : Features();

constexpr Extent float_tile{float_tile_rows, lanes* panel_vectors};
constexpr Extent byte_tile{byte_tile_rows, lanes* byte_panel_vectors};

/// A tile's rows of this depth take 18 KiB, and so stay in L1 while a panel streams past them. It is also the
/// best of a sweep over the benchmark's networks on Zen 3 and Ice Lake, with a broad optimum.
constexpr int64_t deepest_float_call = 768;

constexpr ThreadSetUp flush_denormals{[] { return exchange_float_mode(flushing_float_mode); },
                                      [](uint64_t saved) { exchange_float_mode(saved); }};

constexpr ByteMicroKernel byte_products[] = {
#if HWY_TARGET == HWY_AVX3
    {{.name = "vnni",
      .needs = needs | feature::avx512_vnni,
      .tile = {2 * byte_tile.rows, byte_tile.columns},
      .left = LeftFormat::copied_bytes,
      .right = PanelFormat::bytes,
      .is_exact = true},
     multiply_bytes_by_dot},
#endif
    {{.name = "bytes",
      .needs = needs,
      .tile = byte_tile,
      .left = LeftFormat::copied_bytes,
      .right = PanelFormat::bytes_in_budget,
      .is_exact = true},
     multiply_bytes},
};

}  // namespace

extern const SimdTarget table;
constexpr SimdTarget table = {
    .name = HWY_STR(PLAIT_TARGET),
    .needs = needs,
    .lanes = lanes,
    .panel_width = float_tile.columns,
    .float_product = {{.name = "floats",
                       .needs = needs,
                       .tile = float_tile,
                       .deepest_call = deepest_float_call,
                       .set_up = flush_denormals},
                      multiply,
                      multiply_thin},
    .widened_product = {{.name = "widened",
                         .needs = needs,
                         .tile = float_tile,
                         .left = LeftFormat::copied_floats,
                         .is_exact = true,
                         .deepest_call = exact_float_depth},
                        multiply},
    .byte_products = byte_products,
    .dot_rows = dot_rows,
    .activate = activate,
    .elementwise = elementwise,
    .transpose = transpose,
    .depthwise = depthwise,
    .pool = pool,
    .resample = resample,
    .sum_columns = sum_columns,
    .sum_rows = sum_rows,
    .spread_columns = spread_columns,
    .spread_rows = spread_rows,
    .softmax = softmax,
    .layer_norm = layer_norm,
    .winograd_screen = winograd_screen,
    .winograd_input = winograd_input,
    .winograd_weights = winograd_weights,
    .winograd_output = winograd_output,
    .rescale = rescale,
    .add_whole = add_whole,
    .quantize = quantize,
    .dequantize = dequantize,
    .range = range,
    .flip_signs = flip_signs,
    .keep_greater = keep_greater,
};

}  // namespace plait::kernels::PLAIT_TARGET
