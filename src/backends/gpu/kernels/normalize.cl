// Softmax, or with NORM defined, layer and RMS normalisation. The input may be the output.

#define FOR_COLUMNS(column) \
  for (int column = item_number() * WIDTH; column < columns; column += GROUP * WIDTH)
#define LOAD(name, operand, fill)                                                         \
  load_or(AT(float, name) + at.s##operand + column * steps.s##operand, steps.s##operand, \
          columns - column, fill)
#define STORE(value) store(value, AT(float, out) + at.s3 + column * steps.s3, steps.s3, columns - column)
#define FOLD(fold, value) fold_lanes(fold, fold_group(fold, value, shared))

struct LongSum {
  Vector total, part;
  int terms;
};

INLINE void add_term(struct LongSum *sum, Vector term) {
  sum->part += term;
  if (++sum->terms % LONGEST_RUNNING_SUM != 0) return;
  sum->total += sum->part;
  sum->part = 0;
}
#define TOTAL(sum) FOLD(fold_sum, sum.total + sum.part)

KERNEL normalize_rows(PARAMETERS Normalize p, COMMON, OPERAND(in), OPERAND(scale), OPERAND(bias),
                      OPERAND(out)) {
  SHARED Vector shared[GROUP];
  const int row = group_number();
  if (row >= p.rows) return;
  const Offsets at = offsets_at(&p.walk.rows, row), steps = moves(1, p.walk.steps);
  const int columns = p.walk.columns;
  struct LongSum sums = {(Vector)(0), (Vector)(0), 0};

#ifdef NORM
  if (p.function == rows_layer_norm) FOR_COLUMNS(column) add_term(&sums, LOAD(in, 0, 0));
  const float mean = first_lane(divided((Vector)(TOTAL(sums)), (Vector)((float)columns)));
  struct LongSum squares = {(Vector)(0), (Vector)(0), 0};
  FOR_COLUMNS(column) {
    const Vector deviation = LOAD(in, 0, mean) - mean;
    add_term(&squares, deviation * deviation);
  }
  const float factor = 1 / sqrt(TOTAL(squares) / columns + p.epsilon);
  FOR_COLUMNS(column) {
    Vector value = (LOAD(in, 0, mean) - mean) * factor;
    if (HAS(scale)) value *= LOAD(scale, 1, 0);
    if (HAS(bias)) value += LOAD(bias, 2, 0);
    STORE(value);
  }
#else
  Vector peaks = -INFINITY;
  FOR_COLUMNS(column) peaks = folded(fold_max, peaks, LOAD(in, 0, -INFINITY));
  const float peak = FOLD(fold_max, peaks);
  const bool is_log = p.function == rows_log_softmax;
  FOR_COLUMNS(column) {
    const Vector shifted = LOAD(in, 0, -INFINITY) - peak, power = exp(shifted);
    add_term(&sums, power);
    STORE(is_log ? shifted : power);
  }
  const float total = TOTAL(sums), log_total = log(total);
  const bool is_zero = (p.function == rows_softmax_without_nan && total != total) ||
                       (p.function == rows_softmax_or_zeros && peak == -INFINITY);
  FOR_COLUMNS(column) {
    const Vector value = LOAD(out, 3, 0);
    STORE(is_zero ? (Vector)(0) : is_log ? value - log_total : divided(value, (Vector)(total)));
  }
#endif
}
