#include "backends/cpu/axes/reduce.hpp"

#include <cmath>

#include "backends/cpu/axes/folds.hpp"
#include "backends/cpu/axes/short_rows.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/elements/plain_loop.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/pool.hpp"
#include "ops/nn/vector_norm.hpp"

namespace plait::cpu {
namespace {

using Reduction = Reduce::Kind;

/// A longer fold is cut into chunks of this length, which threads can share. Only the length decides where.
constexpr int64_t longest_fold = 16384;

/// `to` is [outer, chunks, inner].
void emit_fold(Lowering& lowering, const FoldLoops& loops, const AroundAxes& size, const Place& from,
               Address to) {
  const auto bytes = static_cast<int64_t>(size_of(from.type));
  lowering.emit("reduce", 0, [loops, size, bytes, from = from.address, to](const Frame& frame) {
    const std::byte* const in = frame.at<std::byte>(from);
    std::byte* const out = frame.at<std::byte>(to);
    const int64_t length = std::min(size.length, longest_fold), chunks = ceil_div(size.length, length);
    if (size.inner == 1 && length <= short_row) {
      return for_transposed_rows(frame.parallel, {size.outer, length}, bytes, in,
                                 [&](int64_t row, int64_t count, const std::byte* columns) {
                                   loops.columns({length, count}, columns, count, out + row * bytes);
                                 });
    }
    if (size.inner == 1 && chunks == 1) {
      return kernels::for_runs(
          frame.parallel, size.outer, length, [&](int64_t row, int64_t count, std::byte*) {
            loops.rows({count, length}, in + row * length * bytes, length, out + row * bytes);
          });
    }
    const int64_t wanted_parts = ceil_div(frame.parallel.threads(), size.outer * chunks);
    const int64_t share = kernels::even_share(
        size.inner, std::max(ceil_div(size.inner, wanted_parts), kernels::task_elements / length),
        kernels::cache_line);
    const int64_t parts = ceil_div(size.inner, share);
    const auto run_task = [&](int64_t task) {
      const int64_t result = task / parts, column = task % parts * share, top = result % chunks * length;
      const int64_t rows = std::min(length, size.length - top);
      const std::byte* const start =
          in + ((result / chunks * size.length + top) * size.inner + column) * bytes;
      if (size.inner == 1) return loops.rows({1, rows}, start, rows, out + result * bytes);
      loops.columns({rows, std::min(share, size.inner - column)}, start, size.inner,
                    out + (result * size.inner + column) * bytes);
    };
    kernels::for_runs(frame.parallel, size.outer * chunks * parts, length * std::min(share, size.inner),
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t task = first; task < first + count; ++task) run_task(task);
                      });
  });
}

/// Takes one run of neighbouring axes at a time, in the order in which `x` lies, from the inside out.
Place folded(Lowering& lowering, const kernels::SimdTarget& simd, Fold fold, const Place& given,
             const PerAxis<bool>& axes, float divisor = 1) {
  const Order order = given.order();
  Place x = arranged(lowering, given, order, Spacing::dense);
  const auto is_left = [&](size_t position) { return axes[order[position]] && x.shape[order[position]] > 1; };
  for (size_t last = order.size();;) {
    while (last > 0 && !is_left(last - 1)) --last;
    size_t first = last;
    while (first > 0 && (is_left(first - 1) || x.shape[order[first - 1]] == 1)) --first;
    const AroundAxes size(x.shape, order, first, last);
    Shape shape = x.shape;
    for (size_t position = first; position < last; ++position) shape[order[position]] = 1;
    if (size.length > longest_fold) shape[order[last - 1]] = ceil_div(size.length, longest_fold);
    const Place from = std::exchange(x, lowering.temporary(x.type, shape, order));
    bool is_done = true;
    for (size_t position = 0; position < last; ++position) is_done = is_done && !is_left(position);
    emit_fold(lowering, fold_loops(simd, fold, x.type, is_done ? divisor : 1), size, from, x.address);
    if (is_done) return x;
    if (fold == Fold::sum_of_magnitudes || fold == Fold::sum_of_squares) fold = Fold::sum;
  }
}

Place function_of(Lowering& lowering, const kernels::SimdTarget& simd, Unary::Kind kind, const Place& x) {
  return mapped(lowering, unary_loop(simd, Unary(kind), x.type), {x});
}

Place widened(Lowering& lowering, const kernels::SimdTarget& simd, const Place& x) {
  return mapped(lowering, cast_loop(simd, x.type, DataType::float64), {x}, DataType::float64);
}

Place log_sum_exp(Lowering& lowering, const kernels::SimdTarget& simd, const Place& x,
                  const PerAxis<bool>& axes) {
  using Arithmetic = kernels::Elementwise::Op;
  // Without a finite peak to take out, the sum is 0, infinite or NaN, as it should be.
  const Place peak =
      mapped(lowering, plain_loop<float, float>([](float top) { return std::isfinite(top) ? top : 0; }),
             {folded(lowering, simd, Fold::max, x, axes)});
  const Place terms =
      mapped(lowering, arithmetic_loop(simd, Arithmetic::sub, {kernels::Activation::Kind::exp}), {x, peak});
  const Place sum = folded(lowering, simd, Fold::sum, terms, axes);
  return mapped(lowering, arithmetic_loop(simd, Arithmetic::add),
                {function_of(lowering, simd, Unary::Kind::log, sum), peak});
}

KernelPtr reduction_kernel(const kernels::SimdTarget& simd, Reduction kind, const Reduce* op) {
  return make_kernel([&simd, kind, op](Lowering& lowering) {
    const Place x = lowering.input(0);
    if (x.size() == 0) return false;
    PerAxis<bool> axes(x.rank(), true);
    if (op != nullptr) {
      axes = op->reduced_axes(
          lowering.has(1) ? lowering.facts()[1]->known_integers().value() : std::vector<int64_t>(), x.rank());
    } else {
      axes[0] = axes[1] = false;
    }
    lowering.alias(0, reduced(lowering, simd, kind, x, axes).reshaped(lowering.output_shape()).value());
    return true;
  });
}

bool lower_lp_norm(Lowering& lowering, const kernels::SimdTarget& simd, const LpNorm& op) {
  const Place x = lowering.input(0);
  PerAxis<bool> axes(x.rank(), false);
  axes[resolve_axis(op.axis, x.rank())] = true;
  // In float64, where no square overflows or vanishes.
  const Place wide = widened(lowering, simd, x);
  const Place norm = reduced(lowering, simd, op.p == 1 ? Reduction::l1 : Reduction::l2, wide, axes);
  const Place factor = mapped(
      lowering, plain_loop<double, double>([](double size) { return size == 0 ? 0 : 1 / size; }), {norm});
  lowering.alias(0,
                 mapped(lowering, plain_loop<float, float, double>(std::multiplies<double>()), {x, factor}));
  return true;
}

}  // namespace

bool can_reduce(Reduction kind, DataType type) {
  if (type == DataType::float32) return true;
  if (type == DataType::float64) return kind != Reduction::log_sum && kind != Reduction::log_sum_exp;
  const bool ranks = kind == Reduction::max || kind == Reduction::min;
  if (type == DataType::uint8 || type == DataType::boolean) return ranks;
  return is_index(type) && (ranks || kind == Reduction::sum || kind == Reduction::prod);
}

Place reduced(Lowering& lowering, const kernels::SimdTarget& simd, Reduction kind, const Place& x,
              const PerAxis<bool>& axes) {
  if (x.type == DataType::boolean) {
    const Place bytes = reduced(lowering, simd, kind, {x.address, DataType::uint8, x.shape, x.strides}, axes);
    return mapped(lowering, cast_loop(simd, bytes.type, x.type), {bytes}, x.type);
  }
  // On the way to a result that float32 holds, these can leave its range.
  if (x.type == DataType::float32 && (kind == Reduction::l2 || kind == Reduction::prod)) {
    const Place result = reduced(lowering, simd, kind, widened(lowering, simd, x), axes);
    return mapped(lowering, cast_loop(simd, result.type, x.type), {result}, x.type);
  }
  const auto fold = [&](Fold how, float divisor = 1) {
    return folded(lowering, simd, how, x, axes, divisor);
  };
  int64_t count = 1;
  for (size_t axis = 0; axis < x.rank(); ++axis) count *= axes[axis] ? x.shape[axis] : 1;
  // clang-format off
  switch (kind) {
    case Reduction::max: return fold(Fold::max);
    case Reduction::min: return fold(Fold::min);
    case Reduction::prod: return fold(Fold::product);
    case Reduction::l1: return fold(Fold::sum_of_magnitudes);
    case Reduction::sum_square: return fold(Fold::sum_of_squares);
    case Reduction::l2: return function_of(lowering, simd, Unary::Kind::sqrt, fold(Fold::sum_of_squares));
    case Reduction::log_sum: return function_of(lowering, simd, Unary::Kind::log, fold(Fold::sum));
    case Reduction::log_sum_exp: return log_sum_exp(lowering, simd, x, axes);
    case Reduction::sum: return fold(Fold::sum);
    case Reduction::mean: break;
  }
  // clang-format on
  if (x.type == DataType::float32) return fold(Fold::sum, static_cast<float>(count));
  return mapped(lowering, plain_loop<double, double>([count](double sum) { return sum / count; }),
                {fold(Fold::sum)});
}

KernelPtr compile_reduction(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  const DataType type = node.output()->fact.type;
  if (const auto* op = node.op->as<Reduce>())
    return can_reduce(op->kind, type) ? reduction_kernel(simd, op->kind, op) : nullptr;
  if (const auto* op = node.op->as<LpNorm>(); op != nullptr && type == DataType::float32)
    return make_kernel([&simd, op](Lowering& lowering) { return lower_lp_norm(lowering, simd, *op); });
  const auto* pool = node.op->as<Pooling>();
  if (pool == nullptr || !pool->global || (pool->kind == Pooling::Kind::lp && pool->p > 2)) return nullptr;
  const Reduction kind = pool->kind == Pooling::Kind::max       ? Reduction::max
                         : pool->kind == Pooling::Kind::average ? Reduction::mean
                         : pool->p == 1                         ? Reduction::l1
                                                                : Reduction::l2;
  return can_reduce(kind, type) ? reduction_kernel(simd, kind, nullptr) : nullptr;
}

}  // namespace plait::cpu
