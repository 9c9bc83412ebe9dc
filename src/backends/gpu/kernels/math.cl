// The less common functions of floats. They have a program of their own because they are slow to compile.

INLINE float apply(int function, float x, float y, float alpha, float beta) {
  switch (function) {
    case apply_pow: return pow(x, y);
    case apply_fmod: return fmod(x, y);
    case apply_log: return log(x);
    case apply_sin: return sin(x);
    case apply_cos: return cos(x);
    case apply_ceil: return ceil(x);
    case apply_floor: return floor(x);
    case apply_round: return rint(x);
    case apply_sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case apply_softsign: return x / (1 + fabs(x));
    case apply_thresholded_relu: return x > alpha ? x : 0;
    case apply_softplus:
    case apply_mish: {
      const float softplus = LARGER(x, 0.0f) + log1p(exp(-fabs(x)));
      return function == apply_mish ? x * tanh(softplus) : softplus;
    }
    default: {
      const float elu = x > 0 ? x : alpha * expm1(function == apply_celu ? x / alpha : x);
      return function == apply_selu ? beta * elu : elu;
    }
  }
}

KERNEL math(PARAMETERS Elementwise p, COMMON, OPERAND(a), OPERAND(b), OPERAND(c), OPERAND(out)) {
  FOR_UNITS(unit, p.walk.units) {
    int count;
    Offsets at = locate(&p.walk, unit, &count);
#pragma unroll 1
    for (int lane = 0; lane < count; ++lane, at += moves(1, p.walk.steps)) {
      const float b = HAS(b) ? AT(float, b)[at.s1] : 0;
      AT(float, out)[at.s3] =
          apply(p.function, AT(float, a)[at.s0], b, p.activation.alpha, p.activation.beta);
    }
  }
}
