// Which keys a sample has and sees, as CachedAttention defines it, and where they lie in its cache.

struct Extent {
  int past, all;
  bool is_valid;  ///< if not, it has no keys
};

INLINE struct Extent extent_of(const struct Cached *p, GLOBAL struct Common *common, int site,
                               GLOBAL const char *lasts, int sample) {
  const long last = load_index(lasts, sample, p->last_bytes);
  struct Extent extent = {0, 0, false};
  if (last < -1 || last >= p->most) {
    report(common, site, fault_last_key, last, p->most);
  } else if (last + 1 - p->steps > p->past_length && !p->evicts) {
    report(common, site, fault_past, last + 1 - p->steps, p->past_length);
  } else {
    extent.all = (int)last + 1;
    extent.past = max(extent.all - p->steps, 0);
    extent.is_valid = true;
  }
  return extent;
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

INLINE float cached_element(const struct Cached *p, GLOBAL const char *block, int index) {
  if (p->element.kind == element_float) return ((GLOBAL const float *)block)[index];
  return float_from_bits(((GLOBAL const ushort *)block)[index], p->element.kind);
}
