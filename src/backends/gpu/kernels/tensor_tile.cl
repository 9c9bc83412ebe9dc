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

struct Tiles {
  // A word holds two neighbouring steps. The spare ones put a fragment's words in different banks.
  uint left[PIECES][PANEL][staged_pairs + 4];
  uint right[RIGHT_PIECES][staged_pairs][PANEL + 8];
  float sums[PANEL][PANEL + 8];
  // Pieces cannot stand for an infinity, and their products may overflow where the whole would not.
  int is_extreme_row[PANEL], is_extreme_column[PANEL];
};

/// A thread's share of the steps from `done`: two of each of its rows, and of each of its columns.
struct Share {
  float left[2][ROWS];
  Vector right[2];
};

INLINE Share fetch(const Product *p, const float *left, const float *panel, const Corner *corners, int done,
                   int end) {
  const int u = item_across(), v = item_down();
  Share share;
  EACH(k, 2) {
    const int across = done + 2 * u + k, down = done + 2 * v + k;
    const Tap tap = across < end ? tap_at(&p->left, across) : Tap{};
    EACH_ROW(i) share.left[k][i] = across < end ? left_at(&p->left, left, corners[i], tap) : 0;
    share.right[k] = down < end ? weights_at(&p->right, panel + u * WIDTH, down) : Vector(0);
  }
  return share;
}

/// The pieces lie `stride` words apart.
template <int count>
INLINE void cut(float low, float high, uint *pieces, int stride, int *is_extreme) {
  const float limit = 4294967296.0f;
  if (!(fabsf(low) < limit && fabsf(high) < limit)) *is_extreme = 1;
  EACH(piece, count) {
    const uint pair = pieces[piece * stride] = to_bfloat_pair(low, high);
    low -= as_float(pair << 16);
    high -= as_float(pair & 0xFFFF0000u);
  }
}

INLINE void stage(const Share &share, Tiles *tiles) {
  const int u = item_across(), v = item_down();
  EACH(i, 4) {
    const int row = v * ROWS + i, column = u * WIDTH + i;
    cut<PIECES>(share.left[0][i], share.left[1][i], (uint *)tiles->left + row * (staged_pairs + 4) + u,
                sizeof tiles->left[0] / 4, &tiles->is_extreme_row[row]);
    cut<RIGHT_PIECES>(share.right[0].lanes[i], share.right[1].lanes[i],
                      (uint *)tiles->right + v * (PANEL + 8) + column, sizeof tiles->right[0] / 4,
                      &tiles->is_extreme_column[column]);
  }
}

/// Where a thread's fragments start in the tile, as the PTX manual lays out m16n8k16.
struct Seat {
  int row, first_column, quad, member;
};

INLINE Seat seat_of(int item) {
  const int warp = item / 32, quad = item % 32 / 4;
  return {warp / 2 * 16 + quad, warp % 2 * 32, quad, item % 4};
}

INLINE void multiply_staged(const Tiles *tiles, Seat seat, float (*sums)[4]) {
  EACH(half, 2) {
    const int pair = 8 * half + seat.member;
    uint left[PIECES][4];
    EACH(piece, PIECES) EACH(i, 4) left[piece][i] = tiles->left[piece][seat.row + i % 2 * 8][pair + i / 2 * 4];
    EACH(strip, 4) EACH(piece, RIGHT_PIECES) {
      const int column = seat.first_column + 8 * strip + seat.quad;
      const uint right[2] = {tiles->right[piece][pair][column], tiles->right[piece][pair + 4][column]};
      // The product of two small pieces is below what the precision keeps.
      EACH(other, PIECES - piece) multiply_fragments(sums[strip], left[other], right);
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

/// Sums the steps from `begin`, a multiple of 32, to `end`.
INLINE void sum_tile(const Product *p, const float *left, const float *panel, Tiles *tiles, int first, int begin,
                     int end, Vector *, Vector *totals) {
  const int item = item_number(), u = item_across(), v = item_down();
  const Seat seat = seat_of(item);
  Corner corners[ROWS];
  EACH_ROW(i) corners[i] = corner_of(p, first + i);
  if (item < PANEL) tiles->is_extreme_row[item] = tiles->is_extreme_column[item] = 0;

  float running[4][4] = {}, carried[4][4] = {};
  Share share = fetch(p, left, panel, corners, begin, end);
  for (int done = begin; done < end; done += staged_steps) {
    await_group();
    stage(share, tiles);
    await_group();
    // These loads are under way while the tensor cores work.
    share = fetch(p, left, panel, corners, done + staged_steps, end);
    multiply_staged(tiles, seat, running);
    if ((done + staged_steps) % longest_tensor_sum != 0) continue;
    EACH(strip, 4) EACH(i, 4) {
      carried[strip][i] += running[strip][i];
      running[strip][i] = 0;
    }
  }

  // The epilogue wants neighbouring columns in one thread.
  EACH(strip, 4) EACH(i, 4) {
    tiles->sums[seat.row + i / 2 * 8][seat.first_column + 8 * strip + 2 * seat.member + i % 2] =
        carried[strip][i] + running[strip][i];
  }
  await_group();
  EACH_ROW(i) {
    totals[i] = from_lanes(&tiles->sums[v * ROWS + i][u * WIDTH]);
    Mask is_extreme;
    bool any = false;
    EACH(lane, WIDTH) {
      is_extreme.lanes[lane] = tiles->is_extreme_row[v * ROWS + i] || tiles->is_extreme_column[u * WIDTH + lane];
      any |= is_extreme.lanes[lane];
    }
    if (any)
      totals[i] = choose(is_extreme, sum_plainly(p, left, panel + u * WIDTH, first + i, begin, end), totals[i]);
  }
}
