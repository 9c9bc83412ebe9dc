// The functions that a kernel can apply to its results before it stores them.

INLINE Vector clamped(Vector x, float low, float high) {
  x = choose(x < low, (Vector)(low), x);
  return choose(x > high, (Vector)(high), x);
}

/// erfc(z) / exp(-z * z) for z >= 0, by Abramowitz and Stegun's formula 7.1.26: erfc is good to 1.5e-7.
INLINE Vector scaled_erfc(Vector z) {
  const Vector t = 1 / (1 + 0.3275911f * z);
  const Vector high = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  return t * (0.254829592f + t * (-0.284496736f + t * high));
}

// Near 0 the formulas with an exponential cancel, so these Taylor series take over below 0.25.
INLINE Vector small_erf(Vector x) {
  const Vector s = x * x;
  return x * M_2_SQRTPI_F * (1 + s * (-1 / 3.0f + s * (1 / 10.0f + s * (-1 / 42.0f + s * (1 / 216.0f)))));
}

INLINE Vector small_tanh(Vector x) {
  const Vector s = x * x;
  return x * (1 + s * (-1 / 3.0f + s * (2 / 15.0f + s * (-17 / 315.0f + s * (62 / 2835.0f)))));
}

/// They share one call of exp, since drivers inline it and take long over each copy.
INLINE Vector activate_by_exp(int kind, float alpha, Vector x) {
  const Vector size = fabs(x);
  Vector power = x;
  switch (kind) {
    case activate_sigmoid: power = -x; break;
    case activate_silu: power = -alpha * x; break;
    case activate_gelu: power = -0.5f * x * x; break;
    case activate_gelu_tanh: power = -1.595769122f * (x + 0.044715f * x * x * x); break;
    case activate_tanh: power = -2 * size; break;
    case activate_erf: power = -x * x; break;
  }
  const Vector e = exp(power);
  switch (kind) {
    case activate_sigmoid: return 1 / (1 + e);
    case activate_silu:
    case activate_gelu_tanh: return x / (1 + e);
    case activate_gelu: {
      const Vector tail = 0.5f * e * scaled_erfc(size * M_SQRT1_2_F);
      return x * choose(x < 0, tail, 1 - tail);
    }
    case activate_tanh: return choose(size < 0.25f, small_tanh(x), copysign((1 - e) / (1 + e), x));
    case activate_erf: return choose(size < 0.25f, small_erf(x), copysign(1 - e * scaled_erfc(size), x));
    default: return e;
  }
}

INLINE Vector activate(const struct Activation *activation, Vector x) {
  const float alpha = activation->alpha, beta = activation->beta;
  if (activation->kind == activate_none) return x;
  if (activation->kind == activate_clamp) return clamped(x, alpha, beta);
  switch (activation->kind) {
    case activate_leaky_relu: return choose(x < 0, alpha * x, x);
    case activate_hard_sigmoid: return clamped(alpha * x + beta, 0, 1);
    case activate_hard_swish: return x * clamped(x * (1 / 6.0f) + 0.5f, 0, 1);
    case activate_sqrt: return root(x);
    case activate_reciprocal: return divided((Vector)(1), x);
    case activate_abs: return fabs(x);
    case activate_neg: return -x;
    default: return activate_by_exp(activation->kind, alpha, x);
  }
}

/// Finishes `count` columns of one row. `residual`, which may be null, and `out` point at them in row 0.
INLINE void finish(const struct Epilogue *epilogue, Vector sum, Vector bias, GLOBAL const float *residual,
                   GLOBAL float *out, int row, int count) {
  Vector value = sum * epilogue->scale + bias;
  if (residual != 0) {
    const Vector term =
        load(residual + row * epilogue->residual_row_step, epilogue->residual_column_step, count);
    value = choose(term <= epilogue->fill, term, value + term);
  }
  store(activate(&epilogue->activation, value), out + row * epilogue->out_row_step, 1, count);
}
