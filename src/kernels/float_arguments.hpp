// The arguments of the SIMD loops on float32. simd_target.hpp lists the loops.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/activation.hpp"
#include "kernels/real_function.hpp"
#include "kernels/rows.hpp"
#include "kernels/slide.hpp"

namespace plait::kernels {

/// The most terms that one float32 sum takes in turn. Its error grows with their number, so a longer sum is
/// cut into chunks, at places that only its length decides.
inline constexpr int64_t longest_running_sum = 4096;

/// The rows that the float32 micro-kernel computes together; simd/vector.hpp derives the number.
inline constexpr int64_t float_tile_rows = 6;
/// A product with this many rows or fewer is thin: it has too few sums for one panel to hide their latency.
inline constexpr int64_t thin_rows = 2;
/// Narrow weights would otherwise be widened into memory first, which a few more rows do not repay.
inline constexpr int64_t narrow_thin_rows = 4;

/// The left factor of a product: plain rows, or, for a convolution, rows gathered from several taps.
struct Left {
  ConstRows rows;
  /// If not null, [tap][row] pointers, `pointer_stride` per tap, that replace `rows`.
  const float* const* pointers = nullptr;
  int64_t pointer_stride = 0;
  int64_t offset = 0;  ///< added to each pointer

  Left from_depth(int64_t depth) const {
    return {rows.at(0, depth), pointers, pointer_stride, offset + depth};
  }
};

/// out = activation(start + left * panel + residual), where start is `out` itself, the bias, or zero. Each
/// sum runs in order of depth, so cutting the depth into several calls changes no bit.
struct PanelProduct {
  Extent extent;  ///< at most a panel's columns
  int64_t taps = 1, depth = 0;
  Left left;
  const void* panel = nullptr;  ///< floats, as [taps * depth][columns rounded up to whole vectors]
  Rows out;
  bool accumulate = false;
  const float* bias = nullptr;  ///< padded to whole vectors
  ConstRows residual;
  Activation activation;  ///< only a clamp is applied
  /// What the caller will read next; it is fetched into the cache little by little.
  const void* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

/// Several products that differ only in where their plain rows, panel and output start.
struct ProductSeries {
  int64_t count = 1;
  int64_t left_step = 0, panel_step = 0, out_step = 0;
};

/// The type of the elements of packed weights. The first three lie alike, as pack_panels has them.
enum class Storage { floats, float16, bfloat16, pieces, blocks };

/// How the right factor of a thin product lies, be it packed or in plain rows: the distances from one step of
/// the depth to the next, and from one panel's width of columns to the next.
struct RightSteps {
  int64_t depth = 0, panel = 0;
  Storage storage = Storage::floats;  ///< one of the first three; narrow ones come in whole vectors
};

/// out = activation(a op b), or activation(a * b + c).
struct Elementwise {
  enum class Op { add, sub, mul, div, max, min, prelu, multiply_add };
  struct Operand {
    ConstRows rows;
    bool repeats = false;  ///< one value stands for each whole row
  };

  Op op = Op::add;
  Extent extent;
  Operand a, b;
  const float* c = nullptr;  ///< laid out like b
  Rows out;
  Activation activation;
};

/// One row of the output of a window over a channels-last image. Here `Rows` are pixels.
struct WindowRow {
  Slide height, width;
  int64_t channels = 0;
  int64_t y = 0;
  ConstRows image;  ///< its first pixel
  Rows out;         ///< the row's first pixel
};

struct DepthwiseRow {
  /// Pixels computed together: 7 sums, up to 7 weights and an input fit 16 registers.
  static constexpr int64_t tile = 7;

  WindowRow window;
  /// Each output sums this many neighbouring channels, its group. It divides the lanes.
  int64_t group = 1;
  const float* weights = nullptr;    ///< [vector of channels][channel in the group][tap][lane]
  const float* bias = nullptr;       ///< padded to whole vectors
  const float* zeros = nullptr;      ///< one per channel
  Activation activation;             ///< only a clamp is applied
  const float** pointers = nullptr;  ///< scratch for 2 * tile per tap
};

enum class Pooling { max, sum, average, average_with_padding };

/// out = the sum, or the largest, of each pixel times its weight, channel by channel.
struct BlendedPixels {
  int64_t channels = 0, count = 0;
  const float* const* pixels = nullptr;
  const float* weights = nullptr;
  float* out = nullptr;
  bool takes_largest = false;
  bool continues = false;  ///< `out` holds the result for earlier pixels
};

/// totals += left * panel, for the types that have no tuned blocking.
template <class T>
struct PlainTile {
  /// 12 sums of float64 on AVX-512, and twice as many on AVX2, which takes half of the rows at a time.
  static constexpr int64_t rows = 6, columns = 16;

  int64_t depth = 0;
  int64_t wanted_rows = 0;  ///< the others may be computed too
  const T* left[rows] = {};
  const T* panel = nullptr;  ///< [depth][columns]
  T* totals = nullptr;       ///< [rows][columns]
};

/// Two neighbours along an axis, and how much of the second an output takes.
struct Blend {
  int64_t low = 0, high = 0;
  float high_weight = 0;
};

/// One output row, of `extent` pixels by channels, from two input rows.
struct ResampleRow {
  Extent extent;
  ConstRows upper, lower;
  float lower_weight = 0;
  const Blend* columns = nullptr;
  Rows out;
};

/// out = softmax(in * scale + mask) along each row; `out` may be `in`.
struct SoftmaxRows {
  Extent extent;
  ConstRows in;
  Rows out;
  float scale = 1;
  ConstRows mask;
  bool nan_to_zero = false;
  /// If not null, the rows are left undivided, and this gets the factor that each still needs.
  float* shares = nullptr;
};

struct LayerNormRows {
  Extent extent;
  ConstRows in;
  Rows out;
  const float* scale = nullptr;
  const float* bias = nullptr;  ///< or null
  float epsilon = 0;
  bool centres = true;  ///< if not, it divides by the root of the mean square
};

/// Turns the pairs at the start of each head by one position's angles, and copies the rest.
struct RotatedHeads {
  Extent extent;  ///< heads by their size
  ConstRows in;
  Rows out;
  int64_t pairs = 0;
  const float *cosines = nullptr, *sines = nullptr;
  bool interleaved = false;
  int64_t second_angles = 0;  ///< where the angles of the second half start, unless it is interleaved
};

/// Attention for up to two vectors of queries that share their keys, with an online softmax. A lane is a
/// query, so its result does not depend on the others.
struct QueryPanel {
  /// Keys are taken in blocks of this many, which begin at its multiples. Their scores stay in L1.
  static constexpr int64_t key_block = 96;
  static constexpr int64_t most_queries = 32;
  /// `results` has room for this many more rows than a head's size.
  static constexpr int64_t spare_rows = 8;

  int64_t count = 0, size = 0;
  float* queries = nullptr;  ///< [size][two vectors]
  ConstRows keys, values;
  float scale = 1, cap = 0;
  // For each query. Those past `count` must be set too.
  int32_t first[most_queries], last[most_queries];  ///< the keys that it sees
  float sinks[most_queries];
  const float* biases[most_queries];  ///< by key; all null if there are none
  float* scores = nullptr;            ///< scratch for [key_block][two vectors]
  float* results = nullptr;           ///< laid out like the queries
};

/// Consecutive 4x4 output tiles of a 3x3 convolution, counted along rows, then down, then across images.
struct WinogradTiles {
  /// A tile's 6x6 inputs are transformed into this many points, and each point is a matrix product of its
  /// own.
  static constexpr int64_t points = 36;

  Slide height, width;
  int64_t first = 0, count = 0;
};

/// Walks some tiles, keeping the position of each one's top left output.
struct TileCursor {
  explicit TileCursor(const WinogradTiles& tiles) : height(tiles.height.output), width(tiles.width.output) {
    const int64_t across = (width + 3) / 4;
    const int64_t down = (height + 3) / 4;
    x = tiles.first % across * 4;
    y = tiles.first / across % down * 4;
    image = tiles.first / across / down;
  }

  void advance() {
    x += 4;
    if (x < width) return;
    x = 0;
    y += 4;
    if (y < height) return;
    y = 0;
    ++image;
  }

  /// How many of the tile's outputs lie inside the image.
  int64_t rows() const { return std::min<int64_t>(4, height - y); }
  int64_t columns() const { return std::min<int64_t>(4, width - x); }

  /// The number of its first output among the pixels of all the images.
  int64_t corner() const { return (image * height + y) * width + x; }

  /// Points at the channels of each of the tile's inputs, by column and then row.
  template <class T>
  [[gnu::always_inline]] void find_inputs(const WinogradTiles& tiles, RowsOf<const T> images,
                                          const T* padding, const T* (&pixels)[6][6]) const {
    for (int row = 0; row < 6; ++row) {
      const int64_t down = tiles.height.source(y, row);
      const int64_t line = (image * tiles.height.input + down) * tiles.width.input;
#pragma GCC unroll 6
      for (int column = 0; column < 6; ++column) {
        const int64_t across = x - tiles.width.pad_begin + column;
        pixels[column][row] = tiles.height.contains(down) && tiles.width.contains(across)
                                  ? images.data + (line + across) * images.stride
                                  : padding;
      }
    }
  }

  int64_t height, width, image, y, x;
};

/// Transformed values: point p of row r (a tile, or an input channel of the weights) starts at
/// data + p * point_stride + r * row_stride.
struct WinogradPoints {
  float* data = nullptr;
  int64_t point_stride = 0, row_stride = 0;
};

struct WinogradInput {
  WinogradTiles tiles;
  int64_t channels = 0;
  ConstRows images;
  const float* zeros = nullptr;  ///< one per channel
  WinogradPoints out;            ///< rows padded to whole vectors
};

struct WinogradWeights {
  Extent extent;   ///< channels, and filters in whole vectors
  ConstRows taps;  ///< [9 * channels][filters]
  Rows out;        ///< [points][channels * filters]
};

struct WinogradOutput {
  WinogradTiles tiles;
  int64_t channels = 0;
  WinogradPoints in;
  const float* bias = nullptr;  ///< padded to whole vectors
  ConstRows residual;
  Activation activation;
  Rows images;
};

}  // namespace plait::kernels
