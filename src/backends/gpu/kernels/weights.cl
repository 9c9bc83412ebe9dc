// Reads a product's right factor, whose weights have BITS bits each: see Panels.

#define WORD_STEPS (32 / BITS)

/// The words of a vector of columns, and what their levels stand for.
struct Words {
  float bits[WIDTH];
#if BITS < 16
  Vector scale, zero;
#endif
};

/// Reads those that hold the step `k`. `columns` points at them in a panel's first row.
INLINE void read_words(struct Words *words, const struct Panels *layout, GLOBAL const float *columns, uint k) {
  to_lanes(load_aligned(columns + k / WORD_STEPS * PANEL), words->bits);
#if BITS < 16
  columns += (k >> layout->block_shift) * PANEL;
  words->scale = load_aligned(columns + layout->scales);
  words->zero = layout->zeros > 0 ? load_aligned(columns + layout->zeros) : (Vector)((float)(1 << (BITS - 1)));
#endif
}

/// `index` counts the steps within a word.
INLINE Vector weights_in(const struct Words *words, uint index) {
  float lanes[WIDTH];
  EACH_LANE {
    const uint bits = as_uint(words->bits[i]) >> index * BITS;
#if BITS == 32 || defined BFLOAT
    lanes[i] = as_float(bits << (32 - BITS));
#elif BITS == 16
    lanes[i] = from_half((ushort)bits);
#else
    // The level, in the low bits of 2^23. A GPU subtracts much faster than it converts integers.
    lanes[i] = as_float(0x4B000000 | (bits & ((1 << BITS) - 1))) - 8388608.0f;
#endif
  }
#if BITS < 16
  return (from_lanes(lanes) - words->zero) * words->scale;
#else
  return from_lanes(lanes);
#endif
}

INLINE Vector weights_at(const struct Panels *layout, GLOBAL const float *columns, uint k) {
  struct Words words;
  read_words(&words, layout, columns, k);
  return weights_in(&words, k % WORD_STEPS);
}
