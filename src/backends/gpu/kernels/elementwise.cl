// Arithmetic on floats that broadcast, followed by an activation.

INLINE Vector apply(int function, Vector a, Vector b) {
  switch (function) {
    case apply_add: return a + b;
    case apply_sub: return a - b;
    case apply_div: return divided(a, b);
    case apply_max: return LARGER(a, b);
    case apply_min: return SMALLER(a, b);
    case apply_prelu: return choose(a < 0, a * b, a);
    default: return a * b;
  }
}

KERNEL elementwise(PARAMETERS Elementwise p, COMMON, OPERAND(a), OPERAND(b), OPERAND(c), OPERAND(out)) {
  FOR_UNITS(unit, p.walk.units) {
    int count;
    const Offsets at = locate(&p.walk, unit, &count);
    Vector value = load(AT(float, a) + at.s0, p.walk.steps[0], count);
    if (HAS(b)) value = apply(p.function, value, load(AT(float, b) + at.s1, p.walk.steps[1], count));
    if (HAS(c)) value += load(AT(float, c) + at.s2, p.walk.steps[2], count);
    store(activate(&p.activation, value), AT(float, out) + at.s3, p.walk.steps[3], count);
  }
}
