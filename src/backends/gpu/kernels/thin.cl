// A product of few rows on a GPU, as in decoding, which only the reading of its weights limits. A work-group
// takes ROWS rows and one panel. Its lines of work-items take the rows of words in turn, and read each once.

#define EACH_STEP(step) _Pragma("unroll") for (int step = 0; step < WORD_STEPS; ++step)

KERNEL thin(PARAMETERS Product p, COMMON, OPERAND(left), OPERAND(right), OPERAND(bias), OPERAND(residual),
            OPERAND(out), OPERAND(parts)) {
  SHARED Vector shares[ROWS][SIDE][SIDE];
  // Spare groups repeat the last one and store nothing. With an early return here, PoCL 3.1 aborts.
  int panel = max(min(group_number(), p.groups - 1), 0);
  const int part = p.stage == sum_parts ? peel(&panel, p.parts) : 0, tile = panel;
  const int first = peel(&panel, max(p.blocks, 1)) * ROWS, rows = min(p.rows - first, ROWS);
  const int begin = part * p.part_depth, end = p.stage == add_parts ? 0 : min(begin + p.part_depth, p.left.channels);
  const int u = item_across(), v = item_down();
  GLOBAL const float *left = AT(float, left) + first * p.left.width.step;
  GLOBAL const float *columns = AT(float, right) + panel * p.right.words + u * WIDTH;

  Vector sums[ROWS];
  EACH_ROW(i) sums[i] = 0;
  // The next words are under way while these are used.
  int k = begin + v * WORD_STEPS;
  struct Words next = {0};
  if (k < end) read_words(&next, &p.right, columns, k);
  for (; k < end; k += SIDE * WORD_STEPS) {
    const struct Words words = next;
    if (k + SIDE * WORD_STEPS < end) read_words(&next, &p.right, columns, k + SIDE * WORD_STEPS);
    Vector weights[WORD_STEPS];
    EACH_STEP(j) weights[j] = k + j < end ? weights_in(&words, j) : (Vector)(0);
    EACH_ROW(i) {
      if (i >= rows) continue;
      GLOBAL const float *steps = left + i * p.left.width.step + k;
#if WORD_STEPS >= WIDTH
      float lanes[WORD_STEPS];
      EACH_STEP(j) {
        if (j % WIDTH == 0) to_lanes(load(steps + j, 1, end - k - j), lanes + j);
        sums[i] += lanes[j] * weights[j];
      }
#else
      EACH_STEP(j) sums[i] += (k + j < end ? steps[j] : 0) * weights[j];
#endif
    }
  }
  EACH_ROW(i) shares[i][v][u] = sums[i];
  await_group();

  if (v >= rows || group_number() >= p.groups) return;
  Vector total = 0;
  for (int line = 0; line < SIDE; ++line) total += shares[v][line][u];
  const int parts_start = (tile * p.parts * ROWS + v) * PANEL + u * WIDTH;
  if (p.stage == sum_parts) {
    store_vector(total, AT(float, parts) + parts_start + part * ROWS * PANEL);
    return;
  }
  for (int each = 0; p.stage == add_parts && each < p.parts; ++each)
    total += load_vector(AT(float, parts) + parts_start + each * ROWS * PANEL);
  const int column = panel * PANEL + u * WIDTH, count = p.columns - column;
  finish(&p.epilogue, total, HAS(bias) ? load(AT(float, bias) + column, 1, count) : (Vector)(0),
         HAS(residual) ? AT(float, residual) + column * p.epilogue.residual_column_step : 0,
         AT(float, out) + column, first + v, count);
}
