// Attention over a cache, with an online softmax. The lanes of a vector are queries that share a head. A
// work-group takes GROUP keys at a time: each work-item scores one, and then adds them all to its own columns.
// The lengths are read here, so one grid serves every token.

#define FOR_OWN(i) FOR_FEW(i, own_columns, most_head_size / GROUP)
#define OWN(i) min(item + (i) * GROUP, c->size - 1)

/// The factor for sums that were relative to `old`, to be relative to `peak`. Until a query has met a key that
/// counts, all its weights are 0.
INLINE Vector weight_of(Vector old, Vector peak) { return exp(old - choose(peak > -INFINITY, peak, (Vector)(0))); }

/// The step and the head of a lane's query. Lanes past the end repeat the last query.
INLINE int step_of(const struct Cached *c, int query, int shared_head, int *head) {
  const int sharing = (uint)c->heads / (uint)c->shared_heads;
  query = min(query, c->steps * sharing - 1);
  *head = shared_head * sharing + peel(&query, sharing);
  return query;
}

KERNEL attend_to_cache(PARAMETERS AttendToCache p, COMMON, OPERAND(lasts), OPERAND(cache), OPERAND(queries),
                       OPERAND(bias), OPERAND(sinks), OPERAND(parts), OPERAND(out)) {
  SHARED Vector queries[most_head_size], scores[GROUP], weights[GROUP];
  const struct Cached *c = &p.cached;
  const int item = item_number(), own_columns = (uint)(c->size + GROUP - 1) / GROUP;
  int slot = group_number();
  if (slot >= c->samples * c->shared_heads * p.tiles * (p.stage == sum_parts ? p.parts : 1)) return;
  const int part = p.stage == sum_parts ? peel(&slot, p.parts) : 0;
  const int parts_start = slot * p.parts * (c->size + 2) * WIDTH;
#define PART(part, column) (AT(float, parts) + parts_start + ((part) * (c->size + 2) + (column)) * WIDTH)
  const int first_query = peel(&slot, p.tiles) * WIDTH, shared_head = peel(&slot, c->shared_heads);
  const int sample = c->first_sample + slot;
  struct Extent extent;
  find_extent(&extent, c, common, site, AT(char, lasts), sample);

  int steps[WIDTH], heads[WIDTH];
  float lanes[WIDTH];
  EACH_LANE steps[i] = step_of(c, first_query + i, shared_head, &heads[i]);
  const int lowest = first_seen(c, extent, steps[0]), highest = end_of_seen(c, extent, steps[WIDTH - 1]);
  // Each turn's keys then lie in one block.
  const int start = lowest & -GROUP;
  const int span = (uint)(highest - start + p.parts * GROUP - 1) / (uint)(p.parts * GROUP) * GROUP;
  const int begin = start + part * span, end = p.stage == add_parts ? 0 : min(begin + span, highest);
  for (int k = item; k < c->size && begin < end; k += GROUP) {
    EACH_LANE lanes[i] = AT(float, queries)[sample * p.query_steps[0] + steps[i] * p.query_steps[1] +
                                            heads[i] * p.query_steps[2] + k * p.query_steps[3]];
    queries[k] = from_lanes(lanes);
  }
  await_group();

  Vector peak = -INFINITY, total = 0, sums[most_head_size / GROUP];
  FOR_OWN(j) sums[j] = 0;
  for (int done = begin; done < end; done += GROUP) {
    // Only the keys from `lowest` to `end` need have been written.
    const int skipped = max(lowest - done, 0), count = min(end - done, GROUP);
    const int key = done + min(max(item, skipped), count - 1);
    GLOBAL const char *block = block_at(c, AT(char, cache), slot, done);
    Vector score = sum_cached(c, queries, block, cache_index(c, shared_head, 0, key, 0), cache_block, c->size);
    to_lanes(score * p.scale, lanes);
    EACH_LANE {
      if (p.cap > 0) lanes[i] = p.cap * tanh(lanes[i] / p.cap);
      if (HAS(bias)) {
        lanes[i] += AT(float, bias)[sample * p.bias_steps[0] + heads[i] * p.bias_steps[1] +
                                    steps[i] * p.bias_steps[2] + key * p.bias_steps[3]];
      }
      if (key < first_seen(c, extent, steps[i]) || key >= end_of_seen(c, extent, steps[i])) lanes[i] = -INFINITY;
    }
    scores[item] = score = from_lanes(lanes);
    await_group();
    const Vector old = peak;
    for (int i = skipped; i < count; ++i) peak = LARGER(peak, scores[i]);
    weights[item] = weight_of(score, peak);
    await_group();

    const Vector shrink = weight_of(old, peak);
    Vector more = 0;
    for (int i = skipped; i < count; ++i) more += weights[i];
    total = total * shrink + more;
    FOR_OWN(j) {
      const int first = cache_index(c, shared_head, 1, done + skipped, OWN(j));
      sums[j] = sums[j] * shrink + sum_cached(c, weights + skipped, block, first, c->size, count - skipped);
    }
    await_group();
  }

  if (p.stage == sum_parts) {
    FOR_OWN(j) {
      if (item + j * GROUP < c->size) store_vector(sums[j], PART(part, OWN(j)));
    }
    if (item == 0) store_vector(peak, PART(part, c->size));
    if (item == 0) store_vector(total, PART(part, c->size + 1));
    return;
  }
  // The sink is one more key, whose value is zero.
  EACH_LANE lanes[i] = HAS(sinks) ? AT(float, sinks)[heads[i]] : -INFINITY;
  const Vector sink = from_lanes(lanes);
  Vector top = LARGER(peak, sink);
  const int parts = p.stage == add_parts ? p.parts : 0;
  for (int each = 0; each < parts; ++each) {
    const Vector other = load_vector(PART(each, c->size));
    top = LARGER(top, other);
  }
  total = total * weight_of(peak, top) + weight_of(sink, top);
  FOR_OWN(j) sums[j] *= weight_of(peak, top);
  for (int each = 0; each < parts; ++each) {
    const Vector weight = weight_of(load_vector(PART(each, c->size)), top);
    total += weight * load_vector(PART(each, c->size + 1));
    FOR_OWN(j) sums[j] += weight * load_vector(PART(each, OWN(j)));
  }
  const int query_count = c->steps * (int)((uint)c->heads / (uint)c->shared_heads);
  FOR_OWN(j) {
    to_lanes(choose(total != 0, divided(sums[j], total), (Vector)(0)), lanes);
    EACH_LANE {
      if (first_query + i < query_count && item + j * GROUP < c->size)
        AT(float, out)[((sample * c->steps + steps[i]) * c->heads + heads[i]) * c->size + OWN(j)] = lanes[i];
    }
  }
}
