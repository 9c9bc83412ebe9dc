// Running sums and products. Those of floats run in float64, so that a long one does not drift.
#include "ops/math/cumulative.hpp"

#include "backends/cpu/axes/reduce.hpp"
#include "backends/cpu/elements/plain_loop.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/support/elements.hpp"

namespace plait::cpu {
namespace {

template <class T, class Join>
struct Running {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, decltype(wrapping(T()))>;
  static constexpr int64_t most_columns = 512;
  /// So many lines together hide the latency of an addition.
  static constexpr int64_t few_lines = 4;

  /// `step` leads along a line, and `apart` from one line to the next.
  template <int64_t lines>
  void along_lines(const T* in, T* out, int64_t length, int64_t step, int64_t apart) const {
    Total totals[lines];
    std::fill_n(totals, lines, start);
    for (int64_t first = 0; first < length; first += kernels::task_elements) {
      const int64_t last = std::min(length, first + kernels::task_elements);
      checkpoint(last - first);
      for (int64_t i = first; i < last; ++i) {
#pragma GCC unroll 4
        for (int64_t line = 0; line < lines; ++line) {
          totals[line] = Join()(totals[line], static_cast<Total>(in[i * step + line * apart]));
          out[i * step + line * apart] = static_cast<T>(totals[line]);
        }
      }
    }
  }

  void along_columns(const T* in, T* out, int64_t length, int64_t step, int64_t columns) const {
    Total totals[most_columns];
    std::fill_n(totals, columns, start);
    for (int64_t i = 0; i < length; ++i) {
      checkpoint(columns);
      map_in_runs(
          columns, totals, [](Total total, T x) { return Join()(total, static_cast<Total>(x)); }, totals,
          in + i * step);
      map_in_runs(columns, out + i * step, std::identity(), totals);
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t axis = read<int64_t>({axis_type, {}, frame.at<std::byte>(axis_at)});
    const AroundAxes size(shape, order, resolve_axis(axis, shape.size()));
    const int64_t plane = size.length * size.inner, step = op->reverse ? -size.inner : size.inner;
    const int64_t share =
        size.inner > 1 ? kernels::even_share(size.inner, most_columns, vector_run) : few_lines;
    const int64_t lines = size.inner > 1 ? size.inner : size.outer, parts = ceil_div(lines, share);
    const auto run_task = [&](int64_t task) {
      const int64_t first = task % parts * share, count = std::min(share, lines - first);
      const int64_t apart = size.inner > 1 ? 1 : plane;
      const int64_t offset = task / parts * plane + first * apart + (op->reverse ? plane - size.inner : 0);
      const T* const in = frame.at<T>(from) + offset;
      T* out = frame.at<T>(to) + offset;
      // An exclusive result is the inclusive one, a step later.
      const int64_t length = size.length - (op->exclusive ? 1 : 0);
      for (int64_t line = 0; op->exclusive && line < count; ++line) out[line * apart] = static_cast<T>(start);
      if (length == 0) return;
      if (op->exclusive) out += step;
      if (count > few_lines) return along_columns(in, out, length, step, count);
      if (count == few_lines) return along_lines<few_lines>(in, out, length, step, apart);
      for (int64_t line = 0; line < count; ++line)
        along_lines<1>(in + line * apart, out + line * apart, length, step, 0);
    };
    kernels::for_runs(frame.parallel, (size.inner > 1 ? size.outer : 1) * parts,
                      size.length * std::min(share, lines), [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t task = first; task < first + count; ++task) run_task(task);
                      });
  }

  const Cumulative* op;
  Total start;
  Shape shape;
  Order order;
  DataType axis_type;
  Address from, axis_at, to;
};

template <class T>
bool lower_cumulative(Lowering& lowering, const Cumulative& op) {
  const Order order = lowering.input(0).order();
  const Place x = lowering.input(0, order, Spacing::dense), axis = lowering.input(1);
  const Address out = lowering.output(0, order, Spacing::dense).address;
  const auto step = [&]<class Join>(Join, uint8_t start) -> Step {
    return Running<T, Join>{
        &op, static_cast<Running<T, Join>::Total>(start), x.shape, order, axis.type, x.address, axis.address,
        out};
  };
  lowering.emit("cumulative", 0, op.multiplies ? step(std::multiplies(), 1) : step(std::plus(), 0));
  return true;
}

}  // namespace

KernelPtr compile_cumulative(const Node& node, const Context& /*context*/) {
  const auto* op = node.op->as<Cumulative>();
  if (op == nullptr) return nullptr;
  return among_usual_types(node.output()->fact.type, [&]<class T>(T) {
    return make_kernel([op](Lowering& lowering) { return lower_cumulative<T>(lowering, *op); });
  });
}

}  // namespace plait::cpu
