// Nearest or linear resizing along one axis.

KERNEL resample(PARAMETERS Resample p, COMMON, OPERAND(in), OPERAND(blends), OPERAND(out)) {
  const Offsets steps = moves(1, p.walk.steps);
  FOR_UNITS(unit, p.walk.units) {
    int count;
    Offsets at = locate(&p.walk, unit, &count);
    // Lanes that run along the resized axis each have a blend of their own.
    const int alike = steps.s1 == 0 ? count : 1;
    for (int lane = 0; lane < count; lane += alike, at += steps) {
      const struct Blend blend = AT(struct Blend, blends)[at.s1];
      Vector value = load(AT(float, in) + at.s0 + blend.low * p.step, steps.s0, alike);
      if (blend.high_weight != 0) {
        const Vector high = load(AT(float, in) + at.s0 + blend.high * p.step, steps.s0, alike);
        value = value * (1 - blend.high_weight) + high * blend.high_weight;
      }
      store(value, AT(float, out) + at.s2, steps.s2, alike);
    }
  }
}
