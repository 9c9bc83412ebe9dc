// Applies windowed attention's cap, mask and window to its scores, in place.

KERNEL hide_keys(PARAMETERS HideKeys p, COMMON, OPERAND(scores), OPERAND(mask), OPERAND(starts), OPERAND(ends)) {
  FOR_UNITS(unit, p.units) {
    int sample = unit;
    const int key = peel(&sample, p.keys), query = peel(&sample, p.queries), head = peel(&sample, p.heads);
    const long farthest = 1L << 60;
    const long distance = key - (clamp(AT(long, starts)[sample * p.start_step], -farthest, farthest) + query);
    const bool is_hidden = (p.before >= 0 && distance < -p.before) || (p.after >= 0 && distance > p.after) ||
                           (HAS(ends) && key >= AT(long, ends)[sample * p.end_step]);
    float score = AT(float, scores)[unit];
    if (p.cap > 0) score = p.cap * tanh(score / p.cap);
    if (HAS(mask)) {
      score += AT(float, mask)[sample * p.mask_steps[0] + head * p.mask_steps[1] + query * p.mask_steps[2] +
                               key * p.mask_steps[3]];
    }
    AT(float, scores)[unit] = is_hidden ? -INFINITY : score;
  }
}
