// Functions of two or three operands, over rows.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

using Op = Elementwise::Op;

template <Op op>
HWY_INLINE Vec combine(Vec a, Vec b, Vec c) {
  if constexpr (op == Op::add) return hn::Add(a, b);
  if constexpr (op == Op::sub) return hn::Sub(a, b);
  if constexpr (op == Op::mul) return hn::Mul(a, b);
  if constexpr (op == Op::div) return hn::Div(a, b);
  if constexpr (op == Op::max) return maximum(a, b);
  if constexpr (op == Op::min) return minimum(a, b);
  if constexpr (op == Op::prelu) return hn::IfThenElse(hn::Lt(a, zero()), hn::Mul(a, b), a);
  return hn::MulAdd(a, b, c);
}

template <Op op, bool a_repeats, bool b_repeats>
void combine_rows(const Elementwise& job) {
  const Clamp clamp(job.activation);
  const int64_t columns = job.extent.columns;
  for (int64_t row = 0; row < job.extent.rows; ++row) {
    const float* a = job.a.rows.data + row * job.a.rows.stride;
    const float* b = job.b.rows.data + row * job.b.rows.stride;
    const float* c = op == Op::multiply_add ? job.c + row * job.b.rows.stride : b;
    float* out = job.out.data + row * job.out.stride;
    const Vec first_a = splat(*a);
    const Vec first_b = splat(*b);
    const Vec first_c = splat(*c);
    for_vectors(columns, [&](int64_t i, auto access) PLAIT_LAMBDA {
      const Vec result =
          combine<op>(a_repeats ? first_a : access.load(a + i), b_repeats ? first_b : access.load(b + i),
                      b_repeats ? first_c : access.load(c + i));
      access.store(clamp(result), out + i);
    });
  }
}

template <Op op>
void combine_rows(const Elementwise& job) {
  if (job.a.repeats)
    return job.b.repeats ? combine_rows<op, true, true>(job) : combine_rows<op, true, false>(job);
  return job.b.repeats ? combine_rows<op, false, true>(job) : combine_rows<op, false, false>(job);
}

}  // namespace

void elementwise(const Elementwise& job) {
  // In the order of Op.
  static constexpr void (*by_op[])(const Elementwise&) = {
      combine_rows<Op::add>, combine_rows<Op::sub>, combine_rows<Op::mul>,   combine_rows<Op::div>,
      combine_rows<Op::max>, combine_rows<Op::min>, combine_rows<Op::prelu>, combine_rows<Op::multiply_add>};
  by_op[static_cast<int>(job.op)](job);
  if (job.activation.needs_pass()) activate(job.activation, job.extent, job.out, job.out);
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
