// What every tile of a product shares. A row of the left factor is the window of one output pixel, read where
// it lies, tap after tap.

/// A window's top left corner: `x` and `y`, which may lie in the padding, and in `z` the offset of its image.
typedef int4 Corner;

/// Rows past the end repeat the last one, so that they need no test until they are stored.
INLINE Corner corner_of(const struct Product *p, int row) {
  row = min(row, p->rows - 1);
  if (p->is_plain) return make_int4(row, 0, 0, 0);
  const int x = peel(&row, p->left.width.output) * p->left.width.stride - p->left.width.pad_begin;
  const int y = peel(&row, p->left.height.output) * p->left.height.stride - p->left.height.pad_begin;
  return make_int4(x, y, row * p->left.image_step, 0);
}

INLINE bool reads_image(const struct Images *in, Corner corner, int down, int across) {
  return is_inside(corner.y + down, in->height.input) && is_inside(corner.x + across, in->width.input);
}

INLINE int pixel_offset(const struct Images *in, Corner corner, int down, int across) {
  return corner.z + (corner.y + down) * in->height.step + (corner.x + across) * in->width.step;
}

/// Adds the sums to the totals, and starts them anew.
INLINE void carry(Vector *sums, Vector *totals) {
  EACH_ROW(i) {
    totals[i] += sums[i];
    sums[i] = 0;
  }
}

/// Where one step of the sum lies in every window.
struct Tap {
  int down, across, channel;
};

INLINE struct Tap tap_at(const struct Images *in, int step) {
  struct Tap tap;
  tap.channel = peel(&step, in->channels);
  tap.across = peel(&step, in->width.taps) * in->width.dilation;
  tap.down = step * in->height.dilation;
  return tap;
}

INLINE float left_at(const struct Images *in, GLOBAL const float *left, Corner corner, struct Tap tap) {
  const bool reads = reads_image(in, corner, tap.down, tap.across);
  return reads ? left[pixel_offset(in, corner, tap.down, tap.across) + tap.channel] : 0;
}

/// Reads one row's steps, a vector at a time. Within a tap, that takes only a pointer.
struct Cursor {
  Corner corner;
  GLOBAL const float *at;  ///< null in the padding
  int ahead;               ///< the steps from there that lie side by side, and are aligned
};

/// WIDTH steps from `step`, a multiple of WIDTH, with zeros from `end` on.
INLINE Vector seek(struct Cursor *cursor, const struct Product *p, GLOBAL const float *left, int step, int end) {
  const struct Images *in = &p->left;
  const Corner corner = cursor->corner;
  if (step >= end) return (Vector)(0);
  struct Tap tap = tap_at(in, step);
  const int ahead = min(in->channels - tap.channel, end - step);
  if (ahead >= WIDTH) {
    const bool reads = reads_image(in, corner, tap.down, tap.across);
    cursor->at = reads ? left + pixel_offset(in, corner, tap.down, tap.across) + tap.channel : 0;
    cursor->ahead = is_aligned(cursor->at) ? ahead : 0;
    return reads ? load_vector(cursor->at) : (Vector)(0);
  }
  float lanes[WIDTH];
  EACH_LANE {
    lanes[i] = step + i < end ? left_at(in, left, corner, tap) : 0;
    if (++tap.channel < in->channels) continue;
    tap.channel = 0;
    tap.across += in->width.dilation;
    if (tap.across < in->width.taps * in->width.dilation) continue;
    tap.across = 0;
    tap.down += in->height.dilation;
  }
  return from_lanes(lanes);
}

/// The same, where `step` is `stride` more in each call. The cursor starts with nothing ahead.
INLINE Vector next_steps(struct Cursor *cursor, const struct Product *p, GLOBAL const float *left, int step,
                         int stride, int end) {
  cursor->ahead -= stride;
  if (cursor->ahead < WIDTH) return seek(cursor, p, left, step, end);
  if (cursor->at == 0) return (Vector)(0);
  cursor->at += stride;
  return load_aligned(cursor->at);
}
