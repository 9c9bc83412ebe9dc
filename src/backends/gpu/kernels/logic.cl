// Casts, comparisons, choices and integer arithmetic, an element at a time: in networks they make masks and
// positions, which are small. An integer is held as a long, and a float as its bits. A float of 16 bits
// is only ever cast to or from a float.

INLINE long load_element(GLOBAL const char *from, int offset, struct Element type) {
  const ulong bits = load_bits(from, offset, type.bytes);
  if (type.kind == element_bool) return bits != 0;
  const int unused = 64 - 8 * type.bytes;
  return type.kind == element_signed ? (long)(bits << unused) >> unused : (long)bits;
}

/// A float is cut to the nearest value that the integer type has, and NaN to 0; an integer wraps.
INLINE long cast(long value, struct Element from, struct Element to) {
  if (from.kind != element_float) {
    if (to.kind == element_float) return as_uint((float)value);
    return to.kind == element_bool ? value != 0 : value;
  }
  const float x = as_float((uint)value);
  if (to.kind == element_float) return value;
  if (to.kind == element_bool) return x != 0;
  const bool is_signed = to.kind == element_signed;
  const long most = ULONG_MAX >> (64 - 8 * to.bytes + is_signed), least = is_signed ? -most - 1 : 0;
  if (x != x) return 0;
  return x >= (float)most ? most : x <= (float)least ? least : (long)x;
}

#define COMPARISONS                            \
  case apply_equal: return a == b;             \
  case apply_less: return a < b;               \
  case apply_less_or_equal: return a <= b;     \
  case apply_greater: return a > b;            \
  case apply_greater_or_equal: return a >= b

INLINE long test_floats(const struct Elementwise *p, float a, float b) {
  switch (p->function) {
    COMPARISONS;
    case apply_is_nan: return a != a;
    default:
      return (a == -INFINITY && p->activation.alpha != 0) || (a == INFINITY && p->activation.beta != 0);
  }
}

/// `b` is not 0. The one quotient that overflows wraps, as other arithmetic does.
INLINE long divide(int function, long a, long b) {
  const long quotient = b == -1 ? (long)(0 - (ulong)a) : a / b;
  if (function == apply_div) return quotient;
  const long rest = (ulong)a - (ulong)quotient * b;
  return function == apply_mod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE long apply_to_integers(int function, long a, long b) {
  switch (function) {
    COMPARISONS;
    case apply_add: return (ulong)a + b;
    case apply_sub: return (ulong)a - b;
    case apply_mul: return (ulong)a * b;
    case apply_max: return max(a, b);
    case apply_min: return min(a, b);
    case apply_prelu: return a < 0 ? (ulong)a * b : (ulong)a;
    case apply_abs: return magnitude(a);
    case apply_neg: return 0 - (ulong)a;
    case apply_and: return a & b;
    case apply_or: return a | b;
    case apply_xor: return a ^ b;
    case apply_not: return a == 0;
    default: return divide(function, a, b);
  }
}

KERNEL logic(PARAMETERS Elementwise p, COMMON, OPERAND(a), OPERAND(b), OPERAND(c), OPERAND(out)) {
  const bool divides = p.function == apply_div || p.function == apply_mod || p.function == apply_fmod;
  FOR_UNITS(unit, p.walk.units) {
    int count;
    Offsets at = locate(&p.walk, unit, &count);
#pragma unroll 1
    for (int lane = 0; lane < count; ++lane, at += moves(1, p.walk.steps)) {
      const long a = load_element(AT(char, a), at.s0, p.in);
      const long b = HAS(b) ? load_element(AT(char, b), at.s1, p.in) : 0;
      long result = 0;
      if (p.in.kind != p.out.kind && max(p.in.kind, p.out.kind) <= element_bfloat) {
        result = bits_from_float(float_from_bits((uint)a, p.in.kind), p.out.kind);
      } else if (p.function == apply_first) {
        result = cast(a, p.in, p.out);
      } else if (p.function == apply_where) {
        result = AT(uchar, c)[at.s2] != 0 ? a : b;
      } else if (p.in.kind == element_float) {
        result = test_floats(&p, as_float((uint)a), as_float((uint)b));
      } else if (divides && b == 0) {
        report(common, site, fault_division, a, 0);
      } else {
        result = apply_to_integers(p.function, a, b);
      }
      store_bits(result, AT(char, out), at.s3, p.out.bytes);
    }
  }
}
