// A product's tile for a GPU: SIDE by SIDE work-items stage SIDE steps of the sum in local memory. Each reads
// one vector of either factor, while the steps before are being summed. ROWS is WIDTH.

// A vector holds neighbouring rows on the left, and neighbouring columns on the right. One more keeps the steps
// of a row in different banks.
struct Tiles {
  Vector left[SIDE][SIDE + 1], right[SIDE][SIDE];
};

/// Sums the steps from `begin`, a multiple of SIDE, to `end`. `tile` is the group's first row.
INLINE void sum_tile(const struct Product *p, GLOBAL const float *left, GLOBAL const float *panel,
                     LOCAL struct Tiles *tiles, int tile, int begin, int end, Vector *sums, Vector *totals) {
  const int u = item_across(), v = item_down();
  const int row = (uint)item_number() / (SIDE / WIDTH), step = (uint)item_number() % (SIDE / WIDTH) * WIDTH;
  struct Cursor cursor = {corner_of(p, tile + row), 0, 0};
  Vector steps = next_steps(&cursor, p, left, begin + step, SIDE, end);
  struct Words words = {0};
  if (begin + v < end) read_words(&words, &p->right, panel + u * WIDTH, begin + v);
  for (int done = begin; done < end; done += SIDE) {
    if (done > 0 && done % LONGEST_RUNNING_SUM == 0) carry(sums, totals);
    float lanes[WIDTH];
    to_lanes(steps, lanes);
    EACH_LANE ((LOCAL float *)tiles->left[step + i])[row] = lanes[i];
    tiles->right[v][u] = done + v < end ? weights_in(&words, (uint)(done + v) % WORD_STEPS) : (Vector)(0);
    await_group();
    steps = next_steps(&cursor, p, left, done + SIDE + step, SIDE, end);
    if (done + SIDE + v < end) read_words(&words, &p->right, panel + u * WIDTH, done + SIDE + v);
#pragma unroll
    for (int k = 0; k < SIDE; ++k) {
      const Vector right = tiles->right[k][u], rows = tiles->left[k][v];
      to_lanes(rows, lanes);
      EACH_ROW(i) sums[i] += lanes[i] * right;
    }
    await_group();
  }
}
