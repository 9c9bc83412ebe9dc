// Matrix products, and convolution as one. A work-group takes a block of rows and one panel, and each work-item
// finishes ROWS vectors. On a GPU a block is one tile, and a work-group may take only a part of the depth.

KERNEL product(PARAMETERS Product p, COMMON, OPERAND(left), OPERAND(right), OPERAND(bias), OPERAND(residual),
               OPERAND(out), OPERAND(parts)) {
#if GROUP > 1
  SHARED struct Tiles tiles;
#endif
  int batch = group_number();
  if (batch >= p.groups) return;
  const int depth = p.left.height.taps * p.left.width.taps * p.left.channels;
#if GROUP > 1
  const int part = p.stage == sum_parts ? peel(&batch, p.parts) : 0;
  const int begin = part * p.part_depth, end = p.stage == add_parts ? 0 : min(begin + p.part_depth, depth);
  const int parts_start = (batch * p.parts * ROWS * GROUP + item_number()) * WIDTH;
#define PART(part, row) (AT(float, parts) + parts_start + ((part) * ROWS + (row)) * GROUP * WIDTH)
#endif
  const int panel = peel(&batch, p.panels);
  const int block = peel(&batch, p.blocks) * p.block_rows;
  const Offsets at = offsets_at(&p.batch, batch);
  const int column = panel * PANEL + item_across() * WIDTH;
  const int count = p.columns - column;

  GLOBAL const float *left = AT(float, left) + at.s0, *right = AT(float, right) + at.s1 + panel * p.right.words;
  GLOBAL const float *residual =
      HAS(residual) ? AT(float, residual) + at.s2 + column * p.epilogue.residual_column_step : 0;
  for (int tile = block; tile < min(block + p.block_rows, p.rows); tile += SIDE * ROWS) {
    const int first = tile + item_down() * ROWS;
    Vector sums[ROWS], done[ROWS];
    EACH_ROW(i) sums[i] = done[i] = 0;
#if GROUP > 1
    sum_tile(&p, left, right, &tiles, tile, begin, end, sums, done);
    for (int each = 0; p.stage == add_parts && each < p.parts; ++each) {
      EACH_ROW(i) sums[i] += load_vector(PART(each, i));
    }
#else
    sum_tile(&p, left, right, common->zeros, first, sums, done);
#endif
    // The long epilogue is not unrolled, so it reads the totals: the sums can then stay in registers.
    carry(sums, done);
#if GROUP > 1
    if (p.stage == sum_parts) {
      EACH_ROW(i) store_vector(done[i], PART(part, i));
      continue;
    }
#endif
    const Vector bias = HAS(bias) ? load(AT(float, bias) + batch * p.columns + column, 1, count) : (Vector)(0);
#pragma unroll 1
    for (int i = 0; i < min(p.rows - first, ROWS); ++i) {
      finish(&p.epilogue, done[i], bias, residual, AT(float, out) + at.s3 + column, first + i, count);
    }
  }
}
