// Combining what the lanes and the work-items of a group have gathered, always in one order.

#define FOLDED(fold, a, b) \
  (fold == fold_sum ? a + b : fold == fold_max ? LARGER(a, b) : fold == fold_min ? SMALLER(a, b) : a * b)

INLINE float neutral(int fold) {
  return fold == fold_sum ? 0 : fold == fold_max ? -INFINITY : fold == fold_min ? INFINITY : 1;
}

INLINE Vector folded(int fold, Vector a, Vector b) { return FOLDED(fold, a, b); }

#ifdef WARP
/// Among each `count` neighbouring work-items, which all get the same bits. Every work-item must call it.
INLINE float fold_neighbours(int fold, float value, int count) {
#pragma unroll
  for (int distance = 1; distance < count; distance *= 2) {
    const float other = shuffled(value, distance);
    const bool is_first = (item_number() & distance) == 0;
    const float a = is_first ? value : other, b = is_first ? other : value;
    value = FOLDED(fold, a, b);
  }
  return value;
}
#endif

/// Every work-item must call it, and gets the result. `shared` has room for a vector from each.
INLINE Vector fold_group(int fold, Vector value, LOCAL Vector *shared) {
#if defined WARP && GROUP >= WARP
  EACH_LANE value.lanes[i] = fold_neighbours(fold, value.lanes[i], WARP);
  if (item_number() % WARP == 0) shared[item_number() / WARP] = value;
  await_group();
  value = shared[0];
  for (int warp = 1; warp < GROUP / WARP; ++warp) value = folded(fold, value, shared[warp]);
  await_group();
#elif GROUP > 1
  const int item = item_number();
  shared[item] = value;
  await_group();
#pragma unroll 1
  for (int distance = GROUP / 2; distance > 0; distance /= 2) {
    if (item < distance) shared[item] = folded(fold, shared[item], shared[item + distance]);
    await_group();
  }
  value = shared[0];
  await_group();
#endif
  return value;
}

INLINE float fold_lanes(int fold, Vector value) {
  float lanes[WIDTH];
  to_lanes(value, lanes);
  float result = lanes[0];
#pragma unroll
  for (int lane = 1; lane < WIDTH; ++lane) result = FOLDED(fold, result, lanes[lane]);
  return result;
}
