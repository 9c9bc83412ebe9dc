// This target's table of loops, and the descriptions of its matrix micro-kernels.
#include "kernels/isa/amx.hpp"
#include "kernels/isa/tile_model.hpp"
#include "kernels/simd/blocks.hpp"
#include "kernels/simd/pieces.hpp"
#include "kernels/simd_target.hpp"

namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr Features needs = HWY_TARGET == HWY_AVX3   ? feature::avx2 | feature::avx512
                           : HWY_TARGET == HWY_AVX2 ? feature::avx2
                           : HWY_TARGET == HWY_NEON ? feature::neon
                                                    : Features();

constexpr Extent float_tile{float_tile_rows, lanes* panel_vectors};

/// A tile's rows of this depth take 18 KiB, and so stay in L1 while a panel streams past them. It is also the
/// best of a sweep over the benchmark's networks on Zen 3 and Ice Lake, with a broad optimum.
constexpr int64_t deepest_float_call = 768;

/// Scaled sums of this many tame products cannot overflow, and 224 rows of three pieces fill half of a 2 MiB
/// L2.
constexpr int64_t deepest_piece_call = 768;

constexpr MicroKernel on_pieces(std::string_view name, Features more, ThreadSetUp set_up = flush_denormals,
                                bool (*ask_permission)() = nullptr) {
  return {.name = name,
          .needs = needs | more,
          .tile = {PieceBlock::side, PieceBlock::side},
          .left = LeftFormat::pieces,
          .right = PanelFormat::pieces,
          .deepest_call = deepest_piece_call,
          .depth_unit = PieceBlock::side,
          .set_up = set_up,
          .ask_permission = ask_permission};
}

template <class Kernel>
constexpr Kernel modelled(Kernel kernel) {
  kernel.is_model = true;
  return kernel;
}

// On one core of Sapphire Rapids, a loop like the tile kernel's reaches 655, 323 and 199 GFLOP/s with 1, 3
// and 6 products of pieces, where the float32 kernel reaches about 120.
constexpr double tile_base_cost = 0.1, tile_product_cost = 0.085;
// A dot product of pairs does the work of two multiply-adds.
constexpr double pair_base_cost = 0.05, pair_product_cost = 0.5;

constexpr PieceMicroKernel piece_products[] = {
#if HWY_TARGET == HWY_AVX3
    {on_pieces("amx", feature::amx, amx::set_up, amx::ask_permission), amx::multiply_pieces, 3,
     tile_base_cost, tile_product_cost},
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
    {on_pieces("bf16", HWY_TARGET == HWY_NEON ? feature::neon_bf16 : feature::avx512_bf16),
     multiply_pairs<false>, 1, pair_base_cost, pair_product_cost},
#endif
    {modelled(on_pieces("amx_model", {})), tile_model::multiply_pieces, 3, tile_base_cost, tile_product_cost},
    {modelled(on_pieces("dot_model", {})), multiply_pairs<true>, 1, pair_base_cost, pair_product_cost},
};

constexpr ByteMicroKernel on_bytes(std::string_view name, Features more, PanelFormat format, int64_t rows,
                                   void (*multiply)(const ByteProduct&)) {
  const bool is_wide = format == PanelFormat::shorts;
  return {{.name = name,
           .needs = needs | more,
           .tile = {rows, lanes * byte_panel_vectors},
           .left = is_wide ? LeftFormat::copied_shorts : LeftFormat::copied_bytes,
           .right = format,
           .is_exact = true,
           .depth_unit = is_wide ? 4 : 16},
          multiply};
}

constexpr ByteMicroKernel on_byte_tiles(std::string_view name, Features more,
                                        void (*multiply)(const ByteProduct&), ThreadSetUp set_up = {},
                                        bool (*ask_permission)() = nullptr) {
  ByteMicroKernel kernel = on_bytes(name, more, PanelFormat::signed_bytes, 0, multiply);
  kernel.tile = {32, 32};
  kernel.depth_unit = 64;
  kernel.row_unit = 16;
  kernel.set_up = set_up;
  kernel.ask_permission = ask_permission;
  return kernel;
}

constexpr ByteMicroKernel byte_products[] = {
#if HWY_TARGET == HWY_AVX3
    on_byte_tiles("amx", feature::amx, amx::multiply_bytes, amx::keep_shapes, amx::ask_permission),
    on_bytes("vnni", feature::avx512_vnni, PanelFormat::signed_bytes, dot_tile_rows,
             multiply_words<ByteStep::dot>),
#elif HWY_TARGET == HWY_AVX2
    on_bytes("vnni", feature::avx_vnni, PanelFormat::signed_bytes, dot_tile_rows,
             multiply_words<ByteStep::dot>),
#elif HWY_TARGET == HWY_NEON
    on_bytes("i8mm", feature::neon_i8mm, PanelFormat::bytes_by_eight, dot_tile_rows, multiply_byte_squares),
    on_bytes("dot", feature::neon_dot, PanelFormat::unsigned_bytes, dot_tile_rows,
             multiply_words<ByteStep::dot>),
#endif
#if HWY_TARGET != HWY_SCALAR
    on_bytes("plain", {}, PanelFormat::bytes_in_budget, budget_tile_rows, multiply_words<ByteStep::budget>),
#endif
    on_bytes("plain", {}, PanelFormat::shorts, dot_tile_rows, multiply_words<ByteStep::shorts>),
    modelled(on_byte_tiles("amx_model", {}, tile_model::multiply_bytes)),
    modelled(on_bytes("dot_model", {}, PanelFormat::signed_bytes, dot_tile_rows,
                      multiply_words<ByteStep::dot_model>)),
};

constexpr BlockMicroKernel on_blocks(std::string_view name, Features more,
                                     void (*multiply)(const BlockProduct&)) {
  return {{.name = name,
           .needs = needs | more,
           .tile = {block_tile_rows, lanes * block_panel_vectors},
           .left = LeftFormat::copied_bytes,
           .right = PanelFormat::blocks,
           .set_up = flush_denormals},
          multiply};
}

constexpr BlockMicroKernel block_products[] = {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    on_blocks("vnni", HWY_TARGET == HWY_AVX3 ? feature::avx512_vnni : feature::avx_vnni,
              multiply_blocks<true>),
#elif HWY_TARGET == HWY_NEON
    on_blocks("dot", feature::neon_dot, multiply_blocks<true>),
#endif
    on_blocks("plain", {}, multiply_blocks<false>),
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
    .piece_products = piece_products,
    .byte_products = byte_products,
    .block_products = block_products,
    .dot_rows = dot_rows,
    .activate = activate,
    .elementwise = elementwise,
    .map_real = map_real,
    .power = power,
    .convert_float16 = convert_float16,
    .multiply_doubles = multiply_doubles,
    .blend = blend,
    .transpose = transpose,
    .transpose_part = transpose_part,
    .depthwise = depthwise,
    .pool = pool,
    .resample = resample,
    .extreme_rows = extreme_rows,
    .sum_columns = sum_columns,
    .sum_rows = sum_rows,
    .spread_columns = spread_columns,
    .spread_rows = spread_rows,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .layer_norm = layer_norm,
    .cache_token = cache_token,
    .attend_block = attend_block,
    .merge_sums = merge_sums,
    .rotate = rotate,
    .attend = attend,
    .winograd_screen = winograd_screen,
    .winograd_input = winograd_input,
    .winograd_weights = winograd_weights,
    .winograd_output = winograd_output,
    .survey = survey,
    .split_row = split_row,
    .split_columns = split_columns,
    .join_columns = join_columns,
    .widen = widen,
    .finish_pieces = finish_pieces,
    .round_row = round_row,
    .dequantize_blocks = dequantize_blocks,
    .multiply_thin_blocks = multiply_thin_blocks,
    .rescale = rescale,
    .add_whole = add_whole,
    .quantize = quantize,
    .dequantize = dequantize,
    .range = range,
    .add_bytes = add_bytes,
    .look_up = look_up,
    .copy_bytes = copy_bytes,
    .transpose_bytes = transpose_bytes,
    .widen_bytes = widen_bytes,
    .sum_bytes = sum_bytes,
    .add_outer_product = add_outer_product,
#if HWY_TARGET != HWY_SCALAR
    .correct = correct,
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    .integer_tile_inputs = integer_tile_inputs,
    .integer_tile_weights = integer_tile_weights,
    .integer_tile_outputs = integer_tile_outputs,
#endif
    .pair_pixels = pair_pixels,
    .sum_paired_taps = sum_paired_taps,
    .sweep_tree = sweep_tree,
    .keep_greater = keep_greater,
};

}  // namespace plait::kernels::PLAIT_TARGET
