// Attention in one kernel for CUDA, with an online softmax: the scores never leave the work-group. It takes a tile of
// queries and up to two panels of the output, and goes through the keys a panel at a time. Each work-item has
// ROWS queries, and one vector of each panel.

#define TILE (SIDE * ROWS)
#define EACH_PANEL(panel) _Pragma("unroll") for (int panel = 0; panel < attention_panels; ++panel)

// One more column keeps a column's elements in different banks.
struct Stage {
  float left[TILE][SIDE + 1];
  Vector right[SIDE][SIDE + 1];
  float weights[TILE][PANEL + 1];
};

/// Combines each row's lanes over the work-items that share it. Every work-item must call it.
INLINE void fold_rows(int fold, const Vector *values, float *results) {
  EACH_ROW(i) results[i] = fold_neighbours(fold, fold_lanes(fold, values[i]), SIDE);
}

/// `keys` points at the panel, which has `count` of them. Neighbours read neighbouring steps of the depth.
INLINE void multiply_keys(const struct Attention *p, GLOBAL const float *queries, GLOBAL const float *keys,
                          int first, int count, Vector *scores, LOCAL struct Stage *stage) {
  const int u = item_across(), v = item_down();
  EACH_ROW(i) scores[i] = 0;
  for (int done = 0; done < p->depth; done += SIDE) {
    const int step = min(done + u, p->depth - 1);
    const bool counts = done + u < p->depth;
    EACH_ROW(i) {
      const float query = queries[min(first + i, p->queries - 1) * p->query_steps[0] + step * p->query_steps[1]];
      stage->left[v * ROWS + i][u] = counts ? query : 0;
    }
    stage->right[u][v] = load(keys + step * p->key_steps[0] + v * WIDTH * p->key_steps[1], p->key_steps[1],
                              counts ? count - v * WIDTH : 0);
    await_group();
#pragma unroll 4
    for (int k = 0; k < SIDE; ++k) {
      const Vector right = stage->right[k][u];
      EACH_ROW(i) scores[i] += stage->left[v * ROWS + i][k] * right;
    }
    await_group();
  }
}

/// Applies the scale, the cap, the mask and the window. The lanes from `count` on are no keys, and the first lane
/// is `distance` after the query.
INLINE Vector masked(const struct Attention *p, Vector products, GLOBAL const float *mask, int count,
                     long distance) {
  float lanes[WIDTH];
  to_lanes(products * p->scale, lanes);
#pragma unroll
  for (int lane = 0; lane < WIDTH; ++lane, ++distance) {
    float score = lanes[lane];
    if (p->cap > 0) score = p->cap * tanh(score / p->cap);
    if (mask != 0 && lane < count) {
      const float term = mask[lane * p->mask_steps[1]];
      score = term <= p->fill ? term : score + term;
    }
    const bool is_hidden =
        lane >= count || (p->before >= 0 && distance < -p->before) || (p->after >= 0 && distance > p->after);
    lanes[lane] = is_hidden ? -INFINITY : score;
  }
  return from_lanes(lanes);
}

/// Adds the staged weights of `count` keys times their values, of which `columns` remain from this panel on.
INLINE void add_values(const struct Attention *p, GLOBAL const float *values, int count, int columns, Vector *sums,
                       LOCAL struct Stage *stage) {
  const int u = item_across(), v = item_down();
  Vector part[ROWS];
  EACH_ROW(i) part[i] = 0;
  for (int done = 0; done < count; done += SIDE) {
    stage->right[v][u] = load(values + (done + v) * p->value_steps[0] + u * WIDTH * p->value_steps[1],
                              p->value_steps[1], done + v < count ? columns - u * WIDTH : 0);
    await_group();
#pragma unroll 4
    for (int k = 0; k < SIDE; ++k) {
      const Vector right = stage->right[k][u];
      EACH_ROW(i) part[i] += stage->weights[v * ROWS + i][done + k] * right;
    }
    await_group();
  }
  EACH_ROW(i) sums[i] += part[i];
}

KERNEL attention(PARAMETERS Attention p, COMMON, OPERAND(queries), OPERAND(keys), OPERAND(values), OPERAND(mask),
                 OPERAND(starts), OPERAND(ends), OPERAND(out)) {
  SHARED struct Stage stage;
  int batch = group_number();
  if (batch >= p.groups) return;
  const int first_column = peel(&batch, p.strips) * attention_panels * PANEL;
  const int tile = peel(&batch, p.tiles) * TILE, first = tile + item_down() * ROWS, lane = item_across() * WIDTH;
  const Offsets at = offsets_at(&p.batch, batch), more = offsets_at(&p.mask_batch, batch);

  // Only the keys from `begin` to `end` can count for this tile.
  const long farthest = 1L << 60;
  const long position = HAS(starts) ? clamp(AT(long, starts)[more.s1], -farthest, farthest) : 0;
  long last = HAS(ends) ? AT(long, ends)[more.s2] : p.keys;
  if (p.after >= 0) last = min(last, position + tile + TILE + p.after);
  const int end = (int)clamp(last, 0L, (long)p.keys);
  const int begin = p.before >= 0 ? (int)clamp(position + tile - p.before, 0L, (long)end) : 0;

  float peaks[ROWS];
  Vector totals[ROWS], sums[attention_panels][ROWS];
  EACH_ROW(i) {
    peaks[i] = -INFINITY;
    totals[i] = 0;
    EACH_PANEL(panel) sums[panel][i] = 0;
  }
  for (int key = begin; key < end; key += PANEL) {
    const int count = min(end - key, PANEL);
    Vector scores[ROWS];
    multiply_keys(&p, AT(float, queries) + at.s0, AT(float, keys) + at.s1 + key * p.key_steps[1], first, count,
                  scores, &stage);
    EACH_ROW(i) {
      const int query = min(first + i, p.queries - 1);
      GLOBAL const float *mask =
          HAS(mask) ? AT(float, mask) + more.s0 + query * p.mask_steps[0] + (key + lane) * p.mask_steps[1] : 0;
      scores[i] = masked(&p, scores[i], mask, count - lane, key + lane - (position + query));
    }
    float highest[ROWS];
    fold_rows(fold_max, scores, highest);
    EACH_ROW(i) {
      const float peak = LARGER(peaks[i], highest[i]);
      // Until a row has met a key that counts, all its weights are 0.
      const float shift = peak == -INFINITY ? 0 : peak, shrink = exp(peaks[i] - shift);
      const Vector weights = exp(scores[i] - shift);
      peaks[i] = peak;
      totals[i] = totals[i] * shrink + weights;
      EACH_PANEL(panel) sums[panel][i] *= shrink;
      float lanes[WIDTH];
      to_lanes(weights, lanes);
      FOR_FEW(k, WIDTH, WIDTH) stage.weights[item_down() * ROWS + i][lane + k] = lanes[k];
    }
    EACH_PANEL(panel) {
      const int column = first_column + panel * PANEL;
      add_values(&p, AT(float, values) + at.s2 + key * p.value_steps[0] + column * p.value_steps[1],
                 column < p.columns ? count : 0, p.columns - column, sums[panel], &stage);
    }
  }

  float wholes[ROWS];
  fold_rows(fold_sum, totals, wholes);
  EACH_ROW(i) {
    const bool is_zero = p.keys == 0 || (p.function == rows_softmax_without_nan && !(wholes[i] > 0)) ||
                         (p.function == rows_softmax_or_zeros && peaks[i] == -INFINITY);
    EACH_PANEL(panel) {
      const int column = first_column + panel * PANEL + lane;
      store(is_zero ? (Vector)(0) : divided(sums[panel][i], (Vector)(wholes[i])),
            AT(float, out) + at.s3 + (first + i) * p.out_steps[0] + column * p.out_steps[1], p.out_steps[1],
            first + i < p.queries ? p.columns - column : 0);
    }
  }
}
