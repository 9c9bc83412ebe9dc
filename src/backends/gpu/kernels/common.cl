// What every kernel has after its dialect. The build options give WIDTH, the lanes of a vector; GROUP, the
// size of a work-group; and SPAN, the units that one work-item takes. So one source serves a GPU, where
// neighbouring work-items take neighbouring short vectors, and a CPU, where a work-item runs through many
// long ones.

#define COMMON GLOBAL struct Common *common, int site, int first_group
// An operand is a buffer, which is null if it is omitted, and an offset in bytes.
#define OPERAND(name) GLOBAL char *name##_buffer, ulong name##_offset
#define AT(type, name) ((GLOBAL type *)(name##_buffer + name##_offset))
#define HAS(name) (name##_buffer != 0)

// Counts up to `count`, which is at most the constant `most`. A GPU keeps an array out of its slow memory
// only if every index is a constant, so there the loop is unrolled.
#if GROUP > 1
#define FOR_FEW(i, count, most) _Pragma("unroll") for (int i = 0; i < most; ++i) if (i < (count))
#else
#define FOR_FEW(i, count, most) _Pragma("unroll 1") for (int i = 0; i < min((int)(count), (int)most); ++i)
#endif

/// How far each operand moves in `count` steps.
INLINE Offsets moves(int count, const int *steps) {
  return make_offsets(count * steps[0], count * steps[1], count * steps[2], count * steps[3]);
}

// A long kernel is launched in parts. The grid is folded into two axes, and may hold a few groups too many.
#define group_number() (first_group + place_in_grid())

// In products and attention a group is SIDE work-items squared, and each has ROWS rows.
#define item_across() ((int)((uint)item_number() % SIDE))
#define item_down() ((int)((uint)item_number() / SIDE))
#define EACH_ROW(row) _Pragma("unroll") for (int row = 0; row < ROWS; ++row)

#define FOR_UNITS(unit, count)                                                                        \
  for (int unit = (group_number() * GROUP + item_number()) * SPAN, end = min(unit + SPAN, count); \
       unit < end; ++unit)

/// Removes the innermost coordinate from a flat `number`, and returns it.
INLINE int peel(int *number, int size) {
  const int rest = (uint)*number / (uint)size;
  const int coordinate = *number - rest * size;
  *number = rest;
  return coordinate;
}

INLINE Offsets offsets_at(const struct Nest *nest, int number) {
  Offsets offsets = make_offsets(0, 0, 0, 0);
  FOR_FEW(axis, nest->rank, most_axes) {
    const int coordinate = axis + 1 < nest->rank ? peel(&number, nest->sizes[axis]) : number;
    offsets += moves(coordinate, nest->steps[axis]);
  }
  return offsets;
}

/// Where each operand's part of a unit starts; `count` gets the number of its lanes.
INLINE Offsets locate(const struct Walk *walk, int unit, int *count) {
  const int column = peel(&unit, max(walk->vectors, 1)) * WIDTH;
  *count = min(walk->columns - column, WIDTH);
  return offsets_at(&walk->rows, unit) + moves(column, walk->steps);
}

/// Reads `count` lanes, or all if that is more, and gives the others the value `fill`.
INLINE Vector load_or(GLOBAL const float *from, int step, int count, float fill) {
  if (count >= WIDTH && step == 1) return load_vector(from);
  if (count >= WIDTH && step == 0) return (Vector)(*from);
  float lanes[WIDTH];
  to_lanes((Vector)(fill), lanes);
  FOR_FEW(lane, count, WIDTH) lanes[lane] = from[lane * step];
  return from_lanes(lanes);
}

INLINE Vector load(GLOBAL const float *from, int step, int count) { return load_or(from, step, count, 0); }

INLINE void store(Vector value, GLOBAL float *to, int step, int count) {
  if (count >= WIDTH && step == 1) {
    store_vector(value, to);
    return;
  }
  float lanes[WIDTH];
  to_lanes(value, lanes);
  FOR_FEW(lane, count, WIDTH) to[lane * step] = lanes[lane];
}

// Unlike fmax and fmin, these pass a NaN on.
#define LARGER(a, b) choose((a) > (b) || (a) != (a), a, b)
#define SMALLER(a, b) choose((a) < (b) || (a) != (a), a, b)

// OpenCL lets a quotient or a square root be off by a few units in the last place, so that Floor(41 / 41) could
// be 0. Where the device has nothing better, one step of Newton's method makes each exact that a float can hold.
#ifdef DIVIDES_ROUGHLY
INLINE Vector divided(Vector a, Vector b) {
  const Vector rough = (a) / (b), step = fma(-rough, b, a) / b;
  return isfinite(step) && step != 0 ? rough + step : rough;
}
INLINE Vector root(Vector x) {
  const Vector rough = sqrt(x), step = fma(-rough, rough, x) / (2 * rough);
  return isfinite(step) && step != 0 ? rough + step : rough;
}
#else
INLINE Vector divided(Vector a, Vector b) { return (a) / (b); }
INLINE Vector root(Vector x) { return sqrt(x); }
#endif

// A sum starts anew after this many terms, so that late terms are not lost against a large total.
#define LONGEST_RUNNING_SUM 2048

INLINE bool is_inside(int index, int size) { return (uint)index < (uint)size; }

/// Keeps the run's first fault for the host to raise.
INLINE void report(GLOBAL struct Common *common, int site, int kind, long value, int size) {
  if (atomic_cmpxchg(&common->fault.kind, fault_none, kind) != fault_none) return;
  common->fault.site = site;
  common->fault.size = size;
  common->fault.low = (uint)value;
  common->fault.high = (uint)((ulong)value >> 32);
}
