// Turns pairs of each head's elements by the angles of their token's position: see Rotary.

KERNEL rotate_pairs(PARAMETERS Rotate p, COMMON, OPERAND(in), OPERAND(cosines), OPERAND(sines), OPERAND(positions),
                    OPERAND(out)) {
  FOR_UNITS(unit, p.units) {
    int sample = unit;
    const int k = peel(&sample, p.size), head = peel(&sample, p.heads), step = peel(&sample, p.steps);
    const int number = p.given == given_each ? sample * p.steps + step : p.given == given_lasts ? sample : 0;
    long position = clamp(load_index(AT(char, positions), number, p.position_bytes), -(1L << 31), 1L << 62);
    if (p.given == given_lasts) position = max(position + 1 - p.steps, 0L);
    if (p.given != given_each) position += step;
    if (position < 0 || position >= p.table_rows) {
      report(common, site, fault_position, position, p.table_rows);
      return;
    }
    GLOBAL const float *in = AT(float, in) + sample * p.in_steps[0] + step * p.in_steps[1] + head * p.in_steps[2];
    float value = in[k * p.in_steps[3]];
    if (k < 2 * p.pairs) {
      const bool is_second = p.is_interleaved ? k & 1 : k >= p.pairs;
      const int apart = p.is_interleaved ? 1 : p.pairs, first = is_second ? k - apart : k;
      const int angle = (int)position * p.pairs + (p.is_interleaved ? first >> 1 : first);
      const float other = is_second ? in[first * p.in_steps[3]] : -in[(first + apart) * p.in_steps[3]];
      value = value * AT(float, cosines)[angle] + other * AT(float, sines)[angle];
    }
    AT(float, out)[unit] = value;
  }
}
