// A product's tile of 64x64 on NVIDIA's tensor cores. Each float is cut into PIECES bfloat16s on its way to
// shared memory, 32 steps of the sum at a time, and each of 8 warps sums 16x32.

static_assert(SIDE == 16 && ROWS == 4 && WIDTH == 4, "the warps' shares follow from these");

// Tensor cores round their sums towards zero, so a sum starts anew after fewer terms than elsewhere.
enum { staged_steps = 32, staged_pairs = staged_steps / 2, longest_tensor_sum = 256 };

// One piece is all of a weight that is a bfloat16.
#ifdef BFLOAT
#define RIGHT_PIECES 1
#else
#define RIGHT_PIECES PIECES
#endif

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < count; ++index)

// A sum does not depend on the order of its steps, nor a warp on which columns it calls neighbours. So both are
// arranged for a thread to read four of its fragments' words at once. A word holds two neighbouring steps.
struct alignas(16) Quad {
  uint words[4];
};

struct Tiles {
  // [row][m]: the pairs 2m, 2m + 1, 2m + 8 and 2m + 9, which one thread fetches and one member multiplies.
  Quad left[PIECES][PANEL][4];
  // [4j + m][c]: the columns from 4c on, at member m's pair j. The spare ones keep the members in different banks.
  Quad right[RIGHT_PIECES][staged_pairs][SIDE + 2];
  Vector sums[PANEL][SIDE + 1];
  // Pieces cannot stand for an infinity, and their products may overflow where the whole would not.
  int is_extreme_row[PANEL], is_extreme_column[PANEL];
};

/// A thread's share of 32 steps: eight of one row, and two of four columns.
struct Share {
  Vector left[2];
  Words right[BITS == 32 ? 2 : 1];
};

INLINE Share fetch(const Product *p, const float *left, const float *panel, Cursor *cursor, int done, int end) {
  Share share = {};
  EACH(k, 2) share.left[k] = next_steps(cursor, p, left, done + 16 * k + (uint)item_number() % 4 * WIDTH, 16, end);
  EACH(k, (BITS == 32 ? 2 : 1)) {
    const int step = done + 2 * item_down() + k;
    if (step < end) read_words(&share.right[k], &p->right, panel + item_across() * WIDTH, step);
  }
  return share;
}

/// Whether a thread has met an extreme number in its row, and in each of its columns.
struct Extremes {
  bool row, columns[WIDTH];
};

/// Sets one word of each piece.
template <int count>
INLINE void cut(float low, float high, Quad (&pieces)[count], int word, bool *is_extreme) {
  const float limit = 4294967296.0f;
  *is_extreme |= !(fabsf(low) < limit) | !(fabsf(high) < limit);
  EACH(piece, count) {
    const uint pair = pieces[piece].words[word] = to_bfloat_pair(low, high);
    low -= as_float(pair << 16);
    high -= as_float(pair & 0xFFFF0000u);
  }
}

INLINE void stage(const Share &share, int done, int end, Tiles *tiles, Extremes *extremes) {
  const uint item = item_number(), v = item_down();
  Vector weights[2];
  EACH(k, 2) {
    const int step = done + 2 * v + k;
    weights[k] = step < end ? weights_in(&share.right[BITS == 32 ? k : 0], (uint)step % WORD_STEPS) : Vector(0);
  }
  Quad left[PIECES], right[RIGHT_PIECES];
  EACH(i, 4) {
    const float *pair = share.left[i / 2].lanes + i % 2 * 2;
    cut(pair[0], pair[1], left, i, &extremes->row);
    cut(weights[0].lanes[i], weights[1].lanes[i], right, i, &extremes->columns[i]);
  }
  EACH(piece, PIECES) tiles->left[piece][item / 4][item % 4] = left[piece];
  EACH(piece, RIGHT_PIECES) tiles->right[piece][4 * (v / 8 * 2 + v % 2) + v % 8 / 2][item_across()] = right[piece];
}

/// A thread's place in its warp's 16 rows and 8 vectors of columns, as the PTX manual lays out m16n8k16.
struct Seat {
  int row, first_vector, group, member;
};

INLINE Seat seat_of(uint item) {
  const int warp = item / 32, group = item % 32 / 4;
  return {warp / 2 * 16 + group, warp % 2 * 8, group, (int)(item % 4)};
}

/// The totals wait in shared memory, which saves registers, and hands them to the epilogue in its own order.
INLINE Vector &total_of(Tiles *tiles, Seat seat, int element) {
  return tiles->sums[seat.row + element / 2 * 8][seat.first_vector + 2 * seat.member + element % 2];
}

/// Each lane of the warp's vectors is one product of 8 columns.
INLINE void multiply_staged(const Tiles *tiles, Seat seat, float (*sums)[4]) {
  Quad rows[PIECES][2];
  EACH(piece, PIECES) EACH(i, 2) rows[piece][i] = tiles->left[piece][seat.row + 8 * i][seat.member];
  EACH(half, 2) EACH(piece, RIGHT_PIECES) {
    Quad columns[2];
    EACH(i, 2) columns[i] = tiles->right[piece][4 * (2 * half + i) + seat.member][seat.first_vector + seat.group];
    // The product of two small pieces is below what the precision keeps.
    EACH(other, PIECES - piece) EACH(lane, WIDTH) {
      uint left[4];
      EACH(i, 4) left[i] = rows[other][i % 2].words[2 * half + i / 2];
      const uint right[2] = {columns[0].words[lane], columns[1].words[lane]};
      multiply_fragments(sums[lane], left, right);
    }
  }
}

/// In float32, for a row or column that holds an extreme number.
INLINE Vector sum_plainly(const Product *p, const float *left, const float *columns, int row, int begin, int end) {
  const Corner corner = corner_of(p, row);
  Vector sum = 0, total = 0;
#pragma unroll 1
  for (int k = begin; k < end; ++k) {
    if (k % LONGEST_RUNNING_SUM == 0) {
      total += sum;
      sum = 0;
    }
    sum += left_at(&p->left, left, corner, tap_at(&p->left, k)) * weights_at(&p->right, columns, k);
  }
  return total + sum;
}

/// Sums the steps from `begin`, a multiple of 32, to `end`. `tile` is the group's first row.
INLINE void sum_tile(const Product *p, const float *left, const float *panel, Tiles *tiles, int tile, int begin,
                     int end, Vector *, Vector *totals) {
  const int item = item_number(), u = item_across(), v = item_down();
  const Seat seat = seat_of(item);
  Cursor cursor = {corner_of(p, tile + item / 4)};
  if (item < PANEL) tiles->is_extreme_row[item] = tiles->is_extreme_column[item] = 0;

  float running[WIDTH][4] = {};
  EACH(i, 4) total_of(tiles, seat, i) = 0;
  Extremes extremes = {};
  Share share = fetch(p, left, panel, &cursor, begin, end);
  for (int done = begin; done < end; done += staged_steps) {
    await_group();
    stage(share, done, end, tiles, &extremes);
    await_group();
    // These loads are under way while the tensor cores work.
    share = fetch(p, left, panel, &cursor, done + staged_steps, end);
    multiply_staged(tiles, seat, running);
    if ((done + staged_steps) % longest_tensor_sum != 0 && done + staged_steps < end) continue;
    EACH(i, 4) {
      Vector sum;
      EACH(lane, WIDTH) {
        sum.lanes[lane] = running[lane][i];
        running[lane][i] = 0;
      }
      total_of(tiles, seat, i) += sum;
    }
  }

  if (extremes.row) tiles->is_extreme_row[item / 4] = 1;
  EACH(lane, WIDTH) {
    if (extremes.columns[lane]) tiles->is_extreme_column[u * WIDTH + lane] = 1;
  }
  await_group();
  EACH_ROW(i) {
    const int row = v * ROWS + i;
    totals[i] = tiles->sums[row][u];
    Mask is_extreme;
    bool any = false;
    EACH(lane, WIDTH) {
      is_extreme.lanes[lane] = tiles->is_extreme_row[row] || tiles->is_extreme_column[u * WIDTH + lane];
      any |= is_extreme.lanes[lane];
    }
    if (any)
      totals[i] = choose(is_extreme, sum_plainly(p, left, panel + u * WIDTH, tile + row, begin, end), totals[i]);
  }
}
