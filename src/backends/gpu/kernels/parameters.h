// What the host tells the kernels. This is C++ and OpenCL C at once, and holds only 4-byte fields, so that
// all lay it out alike. Sizes and steps count elements.
#ifndef GROUP
#pragma once
namespace plait::gpu::parameters {
#endif

enum { most_axes = 12, zero_count = 1024, window_pixels = 4, attention_panels = 2 };

enum { fault_none, fault_index, fault_division };

/// The first bad value that a run has met.
struct Fault {
  int kind;
  int site;            ///< which launch of the run
  int size;            ///< of the axis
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

/// A product whose depth is split is launched twice: to sum each part, and then to add the parts and finish.
enum { sum_whole, sum_parts, add_parts };

/// Operands: left, packed right, bias, residual, out, parts. The batch steps are those of the factors, the
/// residual and the output.
struct Product {
  struct Nest batch;
  struct Images left;  ///< a plain matrix is one line of pixels, seen through one tap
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

enum { element_float, element_half, element_bool, element_signed, element_unsigned };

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
