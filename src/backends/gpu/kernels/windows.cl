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
