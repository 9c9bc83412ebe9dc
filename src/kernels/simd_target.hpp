// The table of the innermost loops, which simd/ compiles once for each instruction set. They work on one
// thread, touch no element outside their arguments, and give an element the same bits wherever it falls in a
// call, so callers may cut work as they like. Those that can take long call `checkpoint`.
#pragma once

#include <span>
#include <vector>

#include "kernels/cache_arguments.hpp"
#include "kernels/product/micro_kernel.hpp"
#include "kernels/tree_arguments.hpp"

namespace plait::kernels {

struct SimdTarget {
  std::string_view name;
  Features needs;
  int64_t lanes;
  /// The columns of a float32 panel, which is `float_product.tile.columns`.
  int64_t panel_width;

  FloatMicroKernel float_product;
  /// The same loops, for bytes that were widened to float32, over sums short enough to be exact.
  FloatMicroKernel widened_product;
  // In these lists, the faster come first.
  std::span<const PieceMicroKernel> piece_products;
  std::span<const ByteMicroKernel> byte_products;
  std::span<const BlockMicroKernel> block_products;

  /// out = each row times the vector.
  void (*dot_rows)(Extent, ConstRows in, const float* vector, float* out);
  void (*activate)(const Activation&, Extent, ConstRows in, Rows out);
  void (*elementwise)(const Elementwise&);
  void (*map_real)(const RealFunction&, int64_t count, const float* in, float* out);
  /// As C's pow. A result that float32 can hold is exact.
  void (*power)(int64_t count, const float* bases, const float* exponents, float* out);
  /// From float16 to float32 or back, for as many elements as the target has instructions; returns how many.
  int64_t (*convert_float16)(bool widens, int64_t count, const void* in, void* out);
  void (*multiply_doubles)(const PlainTile<double>&);
  void (*blend)(const BlendedPixels&);
  /// `extent` is the input's. The elements may be any four bytes, and `in` need not be aligned.
  void (*transpose)(Extent, ConstRows in, Rows out);
  /// The same for a part of a tensor beyond L2. It fetches the next part, since the processor does not follow
  /// so many short runs.
  void (*transpose_part)(Extent, ConstRows in, Rows out);
  void (*depthwise)(const DepthwiseRow&);
  void (*pool)(const WindowRow&, Pooling);
  void (*resample)(const ResampleRow&);
  /// Each row's greatest if `sign` is 1, and its least if -1; or NaN if it has one.
  void (*extreme_rows)(Extent, ConstRows in, float sign, float* out);
  /// out = sum / divisor, for each column or for each row.
  void (*sum_columns)(Extent, ConstRows in, float divisor, float* out);
  void (*sum_rows)(Extent, ConstRows in, float divisor, float* out);
  /// out = the sum of (in - centre)^2, for each column or for each row.
  void (*spread_columns)(Extent, ConstRows in, const float* centres, float* out);
  void (*spread_rows)(Extent, ConstRows in, const float* centres, float* out);
  void (*softmax)(const SoftmaxRows&);
  /// `out` must not be `in`.
  void (*log_softmax)(Extent, ConstRows in, Rows out);
  void (*layer_norm)(const LayerNormRows&);
  /// Writes one key and its value at an index of a head's block.
  void (*cache_token)(const CacheLayout&, const float* key, const float* value, float* head, int64_t index);
  void (*attend_block)(const BlockAttention&);
  /// Adds the sums of `count` queries over a later block to their sums so far.
  void (*merge_sums)(const CacheLayout&, int64_t count, const float* more, float* sums);
  void (*rotate)(const RotatedHeads&);
  void (*attend)(const QueryPanel&);
  /// For each tile, 1 if Winograd's algorithm would spoil some of its outputs, and else 0. `out` is not used.
  void (*winograd_screen)(const WinogradInput&, uint8_t* is_uneven);
  void (*winograd_input)(const WinogradInput&);
  void (*winograd_weights)(const WinogradWeights&);
  void (*winograd_output)(const WinogradOutput&);

  Survey (*survey)(int64_t count, const float* in);
  /// Splits one row of a left factor, of which `out` is the line in the first block. False unless it is tame.
  bool (*split_row)(int64_t depth, const float* in, int pieces, PiecePair* out);
  /// Splits `extent` depths by whole vectors of columns into the right blocks at `out`, from that one of
  /// their 32 columns on.
  void (*split_columns)(Extent extent, ConstRows in, int pieces, PiecePair* out, int64_t column);
  /// The reverse, for the depths from `first` on.
  void (*join_columns)(Extent extent, const PiecePair* in, int64_t column, int64_t first, int pieces,
                       Rows out);
  /// For whole vectors of finite float16 or bfloat16.
  void (*widen)(Storage, int64_t count, const uint16_t* in, float* out);
  void (*finish_pieces)(const PieceSums&);

  /// Rounds one row of `depth` floats. A group that holds an infinity or NaN gets a sum of NaN.
  void (*round_row)(const BlockLayout&, int64_t depth, const float* in, RoundedGroup* out);
  /// One of the two vectors of a panel's columns as floats, for `terms` depths from `first` on.
  void (*dequantize_blocks)(const BlockLayout&, const std::byte* panel, int64_t vector, int64_t first,
                            int64_t terms, Rows out);
  /// As FloatMicroKernel::multiply_thin, for plain rows, multiples of 4 vectors of columns, and a multiple of
  /// 16 terms from term `done` on. The product's panel is the whole one of its first column.
  void (*multiply_thin_blocks)(const PanelProduct&, const BlockLayout&, int64_t done);

  void (*rescale)(const Rescale&);
  /// out = start + in, modulo 2^32, for floats that are whole. `start` is `out` itself, or zero.
  void (*add_whole)(Extent, ConstRows in, bool accumulate, Sums out);
  /// As ONNX's QuantizeLinear, to the bit.
  void (*quantize)(Extent, ConstRows in, const Levels&, Bytes out);
  void (*dequantize)(Extent, ConstBytes in, const Levels&, Rows out);
  /// The least range that holds 0 and all the values but NaN.
  Range (*range)(int64_t count, const float* in);
  void (*add_bytes)(const ByteSum&);
  /// `out` may be `in`.
  void (*look_up)(Extent, ConstBytes in, const ByteTable&, Bytes out);
  /// out = in xor `flip`. It is quick for short rows too.
  void (*copy_bytes)(Extent, ConstBytes in, uint8_t flip, Bytes out);
  /// `extent` is the input's.
  void (*transpose_bytes)(Extent, ConstBytes in, Bytes out);
  void (*widen_bytes)(Extent, ConstBytes in, RowsOf<int16_t> out);
  void (*sum_bytes)(Extent, ConstBytes in, int32_t* row_sums);
  /// Adds to each sum the product of its row's and its column's number, modulo 2^32.
  void (*add_outer_product)(Extent, const int32_t* by_row, const int32_t* by_column, Sums sums);
  void (*correct)(const Corrections&);  ///< null if no micro-kernel needs it
  // These three are null on a target where Winograd's algorithm does not pay for bytes.
  void (*integer_tile_inputs)(const IntegerTileInputs&);
  void (*integer_tile_weights)(const IntegerTileWeights&);
  void (*integer_tile_outputs)(const IntegerTileOutputs&);
  void (*pair_pixels)(const PairedPixels&);
  void (*sum_paired_taps)(const PairedTaps&);
  void (*sweep_tree)(const TreeSweep&);
  /// The greater of `in` and `out`, into `out`.
  void (*keep_greater)(Extent, ConstBytes in, bool is_signed, Bytes out);
};

/// The targets of this build that a processor with these features can run, best first.
std::vector<const SimdTarget*> runnable_targets(Features features = processor_features());

}  // namespace plait::kernels
