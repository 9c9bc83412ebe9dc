// Matrix products, and convolution as one: a row of the left factor is the window of one output pixel, read
// where it lies, tap after tap. The right factor is packed in panels of PANEL columns, padded with zeros.
// A work-group takes a block of rows and one panel, and each work-item sums ROWS vectors in registers.

/// A window's top left corner: `x` and `y`, which may lie in the padding, and in `z` the offset of its image.
typedef int4 Corner;

/// Rows past the end repeat the last one, so that they need no test until they are stored.
INLINE Corner corner_of(const struct Product *p, int row) {
  row = min(row, p->rows - 1);
  if (p->is_plain) return (Corner)(row, 0, 0, 0);
  const int x = peel(&row, p->left.width.output) * p->left.width.stride - p->left.width.pad_begin;
  const int y = peel(&row, p->left.height.output) * p->left.height.stride - p->left.height.pad_begin;
  return (Corner)(x, y, row * p->left.image_step, 0);
}

INLINE bool reads_image(const struct Images *in, Corner corner, int down, int across) {
  return is_inside(corner.y + down, in->height.input) && is_inside(corner.x + across, in->width.input);
}

INLINE int pixel_offset(const struct Images *in, Corner corner, int down, int across) {
  return corner.z + (corner.y + down) * in->height.step + (corner.x + across) * in->width.step;
}

#define EACH_ROW(row) _Pragma("unroll") for (int row = 0; row < ROWS; ++row)

/// Adds the sums to the totals, and starts them anew.
INLINE void carry(Vector *sums, Vector *totals) {
  EACH_ROW(i) {
    totals[i] += sums[i];
    sums[i] = 0;
  }
}

#if GROUP == 1

INLINE void accumulate(Vector *sums, global const float **rows, global const float *panel, int count) {
#pragma unroll 4
  for (size_t k = 0; k < (size_t)count; ++k) {
    const Vector right = load_vector(panel + k * PANEL);
    EACH_ROW(i) sums[i] += rows[i][k] * right;
  }
}

/// For a CPU: its caches do the sharing, and the padding is read from `zeros`.
INLINE void sum_tile(const struct Product *p, global const float *left, global const float *panel,
                     global const float *zeros, int first, Vector *sums, Vector *totals) {
  const struct Images *in = &p->left;
  Corner corners[ROWS];
  global const float *rows[ROWS];
  EACH_ROW(i) corners[i] = corner_of(p, first + i);
  if (p->is_plain) {
    for (int done = 0; done < in->channels; done += LONGEST_RUNNING_SUM) {
      if (done > 0) carry(sums, totals);
      EACH_ROW(i) rows[i] = left + corners[i].x * in->width.step + done;
      accumulate(sums, rows, panel + done * PANEL, min(in->channels - done, LONGEST_RUNNING_SUM));
    }
    return;
  }
  // Away from the sides, a line of taps may be one run of memory. That matters where channels are few.
  bool is_one_run = in->width.dilation == 1 && in->width.step == in->channels;
  EACH_ROW(i) is_one_run &= corners[i].x >= 0 && corners[i].x + in->width.taps <= in->width.input;
  const int runs = is_one_run ? 1 : in->width.taps;
  const int length = is_one_run ? in->width.taps * in->channels : in->channels;
  int terms = 0;
  for (int y = 0; y < in->height.taps; ++y) {
    for (int x = 0; x < runs; ++x) {
      const int down = y * in->height.dilation, across = x * in->width.dilation;
      for (int done = 0; done < length; done += zero_count) {
        EACH_ROW(i) {
          rows[i] = reads_image(in, corners[i], down, across)
                        ? left + pixel_offset(in, corners[i], down, across) + done
                        : zeros;
        }
        const int count = min(length - done, (int)zero_count);
        accumulate(sums, rows, panel, count);
        panel += count * PANEL;
        terms += count;
        if (terms < LONGEST_RUNNING_SUM) continue;
        carry(sums, totals);
        terms = 0;
      }
    }
  }
}

#else

// One more column keeps a column's elements in different banks.
struct Tiles {
  float left[SIDE * ROWS][SIDE + 1];
  Vector right[SIDE][SIDE];
};

/// For a GPU: SIDE by SIDE work-items stage SIDE steps of the sum in local memory. Neighbours read
/// neighbouring channels, and neighbouring vectors of the panel.
INLINE void sum_tile(const struct Product *p, global const float *left, global const float *panel,
                     local struct Tiles *tiles, int first, Vector *sums, Vector *totals) {
  const struct Images *in = &p->left;
  const int u = get_local_id(0) % SIDE, v = get_local_id(0) / SIDE;
  const int depth = in->height.taps * in->width.taps * in->channels;
  Corner corners[ROWS];
  EACH_ROW(i) corners[i] = corner_of(p, first + i);
  for (int done = 0; done < depth; done += SIDE) {
    if (done > 0 && done % LONGEST_RUNNING_SUM == 0) carry(sums, totals);
    int tap = done + u;
    const int channel = peel(&tap, in->channels);
    const int across = peel(&tap, in->width.taps) * in->width.dilation, down = tap * in->height.dilation;
    EACH_ROW(i) {
      const bool reads = done + u < depth && reads_image(in, corners[i], down, across);
      tiles->left[v * ROWS + i][u] = reads ? left[pixel_offset(in, corners[i], down, across) + channel] : 0;
    }
    tiles->right[v][u] = done + v < depth ? load_vector(panel + (done + v) * PANEL + u * WIDTH) : (Vector)(0);
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
    for (int k = 0; k < SIDE; ++k) {
      const Vector right = tiles->right[k][u];
      EACH_ROW(i) sums[i] += tiles->left[v * ROWS + i][k] * right;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

#endif

KERNEL product(const struct Product p, COMMON, OPERAND(left), OPERAND(right), OPERAND(bias),
               OPERAND(residual), OPERAND(out)) {
#if GROUP == 1
  global const float *helper = common->zeros;
#else
  local struct Tiles tiles;
  local struct Tiles *helper = &tiles;
#endif
  int batch = group_number();
  if (batch >= p.groups) return;
  const int panel = peel(&batch, p.panels);
  const int block = peel(&batch, p.blocks) * p.block_rows;
  const int4 at = offsets_at(&p.batch, batch);
  const int depth = p.left.height.taps * p.left.width.taps * p.left.channels;
  const int column = panel * PANEL + get_local_id(0) % SIDE * WIDTH;
  const int count = p.columns - column;

  global const float *right = AT(float, right) + at.s1 + panel * depth * PANEL;
  const Vector bias = HAS(bias) ? load(AT(float, bias) + batch * p.columns + column, 1, count) : (Vector)(0);
  global const float *residual =
      HAS(residual) ? AT(float, residual) + at.s2 + column * p.epilogue.residual_column_step : 0;
  for (int tile = block; tile < min(block + p.block_rows, p.rows); tile += SIDE * ROWS) {
    const int first = tile + get_local_id(0) / SIDE * ROWS;
    Vector sums[ROWS], done[ROWS];
    EACH_ROW(i) sums[i] = done[i] = 0;
    sum_tile(&p, AT(float, left) + at.s0, right, helper, first, sums, done);
    // The long epilogue is not unrolled, so it reads the totals: the sums can then stay in registers.
    carry(sums, done);
#pragma unroll 1
    for (int i = 0; i < min(p.rows - first, ROWS); ++i) {
      finish(&p.epilogue, done[i], bias, residual, AT(float, out) + at.s3 + column, first + i, count);
    }
  }
}
