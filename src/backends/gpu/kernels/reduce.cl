// Reductions. The work-items of a group share the elements that make an output. The lanes run along those
// elements too, or else across neighbouring outputs, whichever lie side by side.

KERNEL reduce(PARAMETERS Reduce p, COMMON, OPERAND(in), OPERAND(out)) {
  SHARED Vector shared[GROUP];
  // Spare groups repeat the last unit and store nothing. With an early return here, PoCL 3.1 hangs.
  const int unit = min(group_number(), p.walk.units - 1);
  int outputs;
  const Offsets at = locate(&p.walk, unit, &outputs);
  const int leap = p.is_along ? WIDTH : 1;
  const float fill = neutral(p.fold);

  const int turns = (p.count + GROUP * leap - 1) / (GROUP * leap);
  Vector total = fill, part = fill;
  for (int turn = 0; turn < turns; ++turn) {
    const int next = (turn * GROUP + item_number()) * leap;
    const int count = p.is_along ? p.count - next : next < p.count ? outputs : 0;
    const int step = p.is_along ? p.step : p.walk.steps[0];
    Vector value = load_or(AT(float, in) + at.s0 + min(next, p.count) * p.step, step, count, fill);
    if (p.take != take_value) value = p.take == take_square ? value * value : fabs(value);
    part = folded(p.fold, part, value);
    if (turn % LONGEST_RUNNING_SUM == LONGEST_RUNNING_SUM - 1) {
      total = folded(p.fold, total, part);
      part = fill;
    }
  }
  total = folded(p.fold, total, part);
  total = fold_group(p.fold, total, shared);
  if (p.is_along) total = fold_lanes(p.fold, total);
  if (p.give == give_mean) total = divided(total, (Vector)((float)p.count));
  if (p.give == give_root) total = root(total);
  if (p.give == give_logarithm) total = log(total);
  const bool stores = item_number() == 0 && unit == group_number();
  store(total, AT(float, out) + at.s1, p.walk.steps[1], stores ? outputs : 0);
}
