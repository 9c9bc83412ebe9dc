// What the host tells the kernels. This is C++ and OpenCL C at once, and holds only 4-byte fields, so that
// all lay it out alike. Sizes and steps count elements.
#ifndef GROUP
#pragma once
namespace plait::gpu::parameters {
#endif

enum { most_axes = 12, zero_count = 1024, window_pixels = 4, attention_panels = 2 };

/// A key-value cache lies in blocks of `cache_block` tokens. One launch takes up to `most_caches` of them.
enum { cache_block = 128, most_caches = 16, most_head_size = 512 };

enum { fault_none, fault_index, fault_division, fault_position, fault_last_key, fault_past };

/// The first bad value that a run has met.
struct Fault {
  int kind;
  int site;            ///< which launch of the run
  int size;            ///< of the axis, or the limit that the value has passed
  unsigned low, high;  ///< the halves of the value
};

/// A stream's own buffer, which every kernel is given.
struct Common {
  float zeros[zero_count];  ///< what a convolution reads for its padding
  struct Fault fault;
};

/// Nested loops over up to four operands, from the innermost out.
struct Nest {
  int rank;
  int sizes[most_axes];
  int steps[most_axes][4];
};

/// Rows of elements. A unit is one vector of a row.
struct Walk {
  struct Nest rows;
  int columns;
  int steps[4];
  int vectors;  ///< in a row
  int units;
};

enum {
  activate_none,
  activate_clamp,
  activate_leaky_relu,
  activate_hard_sigmoid,
  activate_hard_swish,
  activate_sqrt,
  activate_reciprocal,
  activate_abs,
  activate_neg,
  // These need an exponential.
  activate_exp,
  activate_sigmoid,
  activate_silu,
  activate_gelu,
  activate_gelu_tanh,
  activate_tanh,
  activate_erf,
};

struct Activation {
  int kind;
  float alpha, beta;
};

/// out = activation(sum * scale + bias + residual)
struct Epilogue {
  float scale;
  float fill;  ///< a residual of this or less takes the sum's place; NaN for none
  int residual_row_step, residual_column_step;
  int out_row_step;
  struct Activation activation;
};

/// One spatial axis of a sliding window.
struct Slide {
  int input, output;
  int taps, stride, dilation;
  int pad_begin, pad_end;
  int step;  ///< between the input's pixels
};

/// Images whose channels lie side by side.
struct Images {
  struct Slide height, width;
  int image_step;
  int channels;
};

/// A right factor in panels of PANEL columns, padded with zeros. A panel is rows of words, each of which
/// holds 32 / BITS steps of one column, the first in the lowest bits. Quantised weights then have a row of
/// scales for each block, and perhaps a row of zero points for each.
struct Panels {
  int words;          ///< of a panel
  int scales, zeros;  ///< where they start in it; 0 if there are none
  int block_shift;    ///< a block has 2 to this many steps
};

/// A product whose depth is split is launched twice: to sum each part, and then to add the parts and finish.
enum { sum_whole, sum_parts, add_parts };

/// Operands: left, packed right, bias, residual, out, parts. The batch steps are those of the factors, the
/// residual and the output.
struct Product {
  struct Nest batch;
  struct Images left;  ///< a plain matrix is one line of pixels, seen through one tap
  struct Panels right;
  int is_plain;
  int rows, columns;
  int block_rows, blocks, panels;
  int groups;  ///< work-groups: batches times blocks times panels, and under `sum_parts` times parts
  int stage, parts, part_depth;
  struct Epilogue epilogue;
};

/// Operands: matrices, panels. The walk covers the panels' rows.
struct Pack {
  struct Nest batch;
  int depth, columns;
  int depth_step, column_step;
  int panel_vectors, panels;
  int units;
};

enum { pool_max, pool_average, pool_average_with_padding };

/// Operands: images, packed weights, bias, residual, out. A unit is a vector of `window_pixels` pixels.
struct Window {
  struct Images in;
  int pooling;
  int vectors, runs;  ///< in a pixel, and in a line of the output
  int units;
  struct Epilogue epilogue;
};

enum {
  apply_first,  ///< a itself; between two types, a cast
  apply_add,
  apply_sub,
  apply_mul,
  apply_div,
  apply_max,
  apply_min,
  apply_prelu,
  // Only in logic.cl.
  apply_mod,
  apply_fmod,
  apply_abs,
  apply_neg,
  apply_equal,
  apply_less,
  apply_less_or_equal,
  apply_greater,
  apply_greater_or_equal,
  apply_and,
  apply_or,
  apply_xor,
  apply_not,
  apply_is_inf,
  apply_is_nan,
  apply_where,
  // Only in math.cl.
  apply_pow,
  apply_log,
  apply_sin,
  apply_cos,
  apply_ceil,
  apply_floor,
  apply_round,
  apply_sign,
  apply_elu,
  apply_celu,
  apply_selu,
  apply_softplus,
  apply_softsign,
  apply_mish,
  apply_thresholded_relu,
};

enum { element_float, element_half, element_bfloat, element_bool, element_signed, element_unsigned };

struct Element {
  int kind, bytes;
};

/// Operands: a, b, c, out.
struct Elementwise {
  struct Walk walk;
  int function;
  struct Element in, out;        ///< `c` is a bool where these matter
  struct Activation activation;  ///< logic.cl and math.cl take only its numbers, as the function's attributes
};

/// Operands: data, indices, out. Each element of `out` has `depth` indices into the data; a copy has none.
struct Move {
  struct Walk walk;
  int bytes;
  int depth, index_bytes, index_step;
  int sizes[most_axes], steps[most_axes];
};

/// Operands: table, indices, scales, zeros, out; all dense. A unit is one element of the output.
struct LookUp {
  int units, width;
  int rows_of_a_pick, choices;  ///< an index picks so many rows, and there are so many to pick from
  int index_bytes;
  int bits, block;
};

/// Where one output of a resized axis comes from.
struct Blend {
  int low, high;
  float high_weight;
};

/// Operands: in, blends, out.
struct Resample {
  struct Walk walk;
  int step;  ///< of the input along the resized axis
};

/// Operands: scores, mask, starts, ends. A unit is one score, and they are dense.
struct HideKeys {
  int units, heads, queries, keys;
  int mask_steps[4];
  int start_step, end_step;  ///< from one sample to the next
  int before, after;         ///< the window; negative for no bound
  float cap;
};

/// With `rows_softmax_or_zeros`, a row that is minus infinity throughout gives zeros.
enum {
  rows_softmax,
  rows_softmax_without_nan,
  rows_softmax_or_zeros,
  rows_log_softmax,
  rows_layer_norm,
  rows_rms_norm
};

/// Operands: in, scale, bias, out. A work-group takes a row.
struct Normalize {
  struct Walk walk;
  int rows;
  int function;
  float epsilon;
};

/// Operands: queries, keys, values, mask, starts, ends, out. A work-group takes a tile of the queries and a
/// strip of the output's columns. Each pair of steps is that of a matrix's rows and of its columns.
struct Attention {
  struct Nest batch;       ///< of the queries, the keys, the values and the output
  struct Nest mask_batch;  ///< of the mask, the starts and the ends
  int queries, keys, depth, columns;
  int query_steps[2], key_steps[2], value_steps[2], mask_steps[2], out_steps[2];
  int tiles, strips, groups;
  int function;       ///< a kind of softmax
  int before, after;  ///< the window; negative for no bound
  float scale, cap;
  float fill;  ///< as in an epilogue
};

/// Which positions there are: each token's, the first step's for all samples, or each sample's last.
enum { given_each, given_first, given_lasts };

/// Operands: in, cosines, sines, positions, out; all but the first dense. A unit is one element.
struct Rotate {
  int units, steps, heads, size;
  int in_steps[4];
  int pairs, table_rows, is_interleaved;
  int given, position_bytes;
};

/// What the two kernels of attention over a cache share: see CachedAttention. Their first operands are the
/// lasts and the cache. In a block, each shared head has its keys as [size][token] and then its values as
/// [token][size].
struct Cached {
  int first_sample, samples;
  int steps, heads, shared_heads, size;
  int last_bytes;
  int most, past_length;  ///< the keys that a sample may have, and may have had
  int is_causal, window, evicts;
  struct Element element;
  int block_bytes;
  unsigned starts[most_caches][2];  ///< the halves of each sample's distance in bytes from the cache operand
};

/// Further operands: keys, values, and in pairs the pasts and the dense presents. Without presents it appends
/// the new tokens; with them it also copies the past. A unit is one element of a head's slot.
struct CacheTokens {
  struct Cached cached;
  int units, slots, present_length;
  int fresh_steps[2][4], past_steps[2][4];
};

/// Further operands: queries, bias, sinks, parts, dense out. A work-group takes a tile of WIDTH queries that
/// share a head, and one part of their keys.
struct AttendToCache {
  struct Cached cached;
  int query_steps[4], bias_steps[4];
  float scale, cap;
  int tiles, parts, stage;
};

/// Operands: in, out. A work-group takes one output.
struct SumIntegers {
  struct Nest rows;
  int outputs, count, step, bytes;
};

enum { fold_sum, fold_max, fold_min, fold_product };
enum { take_value, take_magnitude, take_square };
enum { give_total, give_mean, give_root, give_logarithm };

/// Operands: in, out. A work-group takes a unit of the walk over the output.
struct Reduce {
  struct Walk walk;
  int count, step;  ///< of the elements that make one output
  int is_along;     ///< a unit is one output, and the lanes run along those elements
  int take, fold, give;
};

#ifndef GROUP
}  // namespace plait::gpu::parameters
#endif
