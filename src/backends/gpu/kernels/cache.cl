// Which keys a sample has and sees, as CachedAttention defines it, and where they lie in its cache.

struct Extent {
  int past, all;
};

/// Leaves `extent` empty, and reports why, if the sample's length does not fit.
INLINE bool find_extent(struct Extent *extent, const struct Cached *p, GLOBAL struct Common *common, int site,
                        GLOBAL const char *lasts, int sample) {
  const long last = load_index(lasts, sample, p->last_bytes);
  extent->past = extent->all = 0;
  if (last < -1 || last >= p->most) {
    report(common, site, fault_last_key, last, p->most);
  } else if (last + 1 - p->steps > p->past_length && !p->evicts) {
    report(common, site, fault_past, last + 1 - p->steps, p->past_length);
  } else {
    extent->all = (int)last + 1;
    extent->past = max(extent->all - p->steps, 0);
    return true;
  }
  return false;
}

INLINE int end_of_seen(const struct Cached *p, struct Extent extent, int step) {
  return p->is_causal ? min(extent.past + step + 1, extent.all) : extent.all;
}

INLINE int first_seen(const struct Cached *p, struct Extent extent, int step) {
  return p->window > 0 ? max(end_of_seen(p, extent, step) - p->window, 0) : 0;
}

/// `slot` counts the samples of this launch.
INLINE GLOBAL char *block_at(const struct Cached *p, GLOBAL char *cache, int slot, uint position) {
  const ulong start = (ulong)p->starts[slot][1] << 32 | p->starts[slot][0];
  return cache + (long)(start + (ulong)(position / cache_block) * p->block_bytes);
}

/// Where an element lies in its block. `kind` is 0 for a key and 1 for a value.
INLINE int cache_index(const struct Cached *p, int head, int kind, uint position, int k) {
  const int token = position % cache_block;
  return (2 * head + kind) * cache_block * p->size + (kind == 0 ? k * cache_block + token : token * p->size + k);
}

/// The sum of `count` factors times as many elements of a block, which lie `step` apart from `first` on. Each
/// type has its own loop, so that many loads are under way at once.
INLINE Vector sum_cached(const struct Cached *p, LOCAL const Vector *factors, GLOBAL const char *block, int first,
                         int step, int count) {
  Vector sum = 0;
#define SUM(type, kind)                               \
  _Pragma("unroll 8") for (int i = 0; i < count; ++i) \
      sum += factors[i] * float_from_bits(((GLOBAL const type *)block)[first + i * step], kind)
  if (p->element.kind == element_half) {
    SUM(ushort, element_half);
  } else if (p->element.kind == element_bfloat) {
    SUM(ushort, element_bfloat);
  } else {
    SUM(uint, element_float);
  }
  return sum;
}
