// Puts keys and values into the cache: the new ones, and without a State also the past, and then fills the
// presents too.

/// The position of the first key of a past or a present, once a sample has had so many.
INLINE int first_held(const struct Cached *p, int keys) {
  if (!p->evicts || keys <= p->past_length) return 0;
  const uint stride = p->past_length - p->window + 1;
  return (keys - p->past_length + stride - 1) / stride * stride;
}

struct Spot {
  int sample, head, k;
};

INLINE float token_at(const struct CacheTokens *p, int kind, GLOBAL const float *fresh, GLOBAL const float *past,
                      struct Extent extent, struct Spot at, int position) {
  const int *steps = p->fresh_steps[kind];
  if (position >= extent.past)
    return fresh[at.sample * steps[0] + (position - extent.past) * steps[1] + at.head * steps[2] + at.k * steps[3]];
  steps = p->past_steps[kind];
  const int row = position - first_held(&p->cached, extent.past);
  return past[at.sample * steps[0] + at.head * steps[1] + row * steps[2] + at.k * steps[3]];
}

KERNEL cache_tokens(PARAMETERS CacheTokens p, COMMON, OPERAND(lasts), OPERAND(cache), OPERAND(keys), OPERAND(values),
                    OPERAND(past_keys), OPERAND(past_values), OPERAND(present_keys), OPERAND(present_values)) {
  const struct Cached *c = &p.cached;
  FOR_UNITS(unit, p.units) {
    int sample = unit;
    struct Spot at;
    at.k = peel(&sample, c->size);
    const int slot = peel(&sample, p.slots);
    at.head = peel(&sample, c->shared_heads);
    at.sample = c->first_sample + sample;
    struct Extent extent;
    if (!find_extent(&extent, c, common, site, AT(char, lasts), at.sample)) return;
    const int position = slot + (HAS(present_keys) ? first_seen(c, extent, 0) : extent.past);
    const int held = slot + first_held(c, extent.all), end_of_held = c->evicts ? extent.all : extent.past + c->steps;
#pragma unroll
    for (int kind = 0; kind < 2; ++kind) {
      GLOBAL const float *fresh = kind == 0 ? AT(float, keys) : AT(float, values);
      GLOBAL const float *past = kind == 0 ? AT(float, past_keys) : AT(float, past_values);
      if (position < extent.all) {
        store_bits(bits_from_float(token_at(&p, kind, fresh, past, extent, at, position), c->element.kind),
                   block_at(c, AT(char, cache), sample, position), cache_index(c, at.head, kind, position, at.k),
                   c->element.bytes);
      }
      if (!HAS(present_keys) || slot >= p.present_length) continue;
      GLOBAL float *present = kind == 0 ? AT(float, present_keys) : AT(float, present_values);
      present[((at.sample * c->shared_heads + at.head) * p.present_length + slot) * c->size + at.k] =
          held < end_of_held ? token_at(&p, kind, fresh, past, extent, at, held) : 0;
    }
  }
}
