// A product's tile for a GPU: SIDE by SIDE work-items stage SIDE steps of the sum in local memory. Neighbours
// read neighbouring channels, and neighbouring vectors of the panel.

// One more column keeps a column's elements in different banks.
struct Tiles {
  float left[SIDE * ROWS][SIDE + 1];
  Vector right[SIDE][SIDE];
};

/// Sums the steps from `begin`, a multiple of SIDE, to `end`.
INLINE void sum_tile(const struct Product *p, GLOBAL const float *left, GLOBAL const float *panel,
                     LOCAL struct Tiles *tiles, int first, int begin, int end, Vector *sums, Vector *totals) {
  const int u = item_across(), v = item_down();
  Corner corners[ROWS];
  EACH_ROW(i) corners[i] = corner_of(p, first + i);
  for (int done = begin; done < end; done += SIDE) {
    if (done > 0 && done % LONGEST_RUNNING_SUM == 0) carry(sums, totals);
    const struct Tap tap = tap_at(&p->left, done + u);
    EACH_ROW(i) tiles->left[v * ROWS + i][u] = done + u < end ? left_at(&p->left, left, corners[i], tap) : 0;
    tiles->right[v][u] = done + v < end ? weights_at(&p->right, panel + u * WIDTH, done + v) : (Vector)(0);
    await_group();
#pragma unroll 4
    for (int k = 0; k < SIDE; ++k) {
      const Vector right = tiles->right[k][u];
      EACH_ROW(i) sums[i] += tiles->left[v * ROWS + i][k] * right;
    }
    await_group();
  }
}
