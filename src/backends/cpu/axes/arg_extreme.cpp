// ArgMax, ArgMin and Hardmax: where the largest key lies along an axis.
#include "backends/cpu/axes/keys.hpp"
#include "backends/cpu/axes/reduce.hpp"
#include "backends/cpu/axes/short_rows.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/math/ranking.hpp"

namespace plait::cpu {
namespace {

template <class Key>
struct Search {
  bool beats(Key key, Key best) const { return (key > best) | (takes_last & (key == best)); }

  int64_t in_row(const std::byte* in) const {
    Key block[SortKeys::block], best = 0;
    int64_t found = 0;
    for (int64_t first = 0; first < size.length; first += SortKeys::block) {
      const int64_t count = std::min(SortKeys::block, size.length - first);
      checkpoint(count);
      keys.make(count, in + first * bytes, block);
      const Key largest =
          fold_in_runs(count, block, std::identity(), [](Key a, Key b) { return a > b ? a : b; });
      if (first > 0 && !beats(largest, best)) continue;
      best = largest;
      int64_t index = takes_last ? count - 1 : 0;
      while (!takes_last && index + vector_run < count && !any_reaches(block + index, best))
        index += vector_run;
      while (block[index] != best) index += takes_last ? -1 : 1;
      found = first + index;
    }
    return found;
  }

  void in_columns(int64_t columns, const std::byte* in, int64_t stride, int64_t* out) const {
    Key best[SortKeys::block], found[SortKeys::block], next[SortKeys::block];
    std::fill_n(found, columns, 0);
    keys.make(columns, in, best);
    for (Key row = 1; row < size.length; ++row) {
      checkpoint(columns);
      keys.make(columns, in + row * stride * bytes, next);
      const Key on_ties = takes_last ? -1 : 0;
      map_in_runs(
          columns, found,
          [=](Key key, Key top, Key at) {
            const Key wins = -static_cast<Key>(key > top) | (-static_cast<Key>(key == top) & on_ties);
            return (row & wins) | (at & ~wins);
          },
          next, best, found);
      map_in_runs(
          columns, best, [](Key a, Key b) { return a > b ? a : b; }, next, best);
    }
    std::copy_n(found, columns, out);
  }

  void operator()(const Frame& frame) const {
    const std::byte* const in = frame.at<std::byte>(from);
    auto* const out = frame.at<int64_t>(to);
    if (size.inner == 1 && size.length <= short_row) {
      return for_transposed_rows(frame.parallel, {size.outer, size.length}, bytes, in,
                                 [&](int64_t row, int64_t count, const std::byte* columns) {
                                   in_columns(count, columns, count, out + row);
                                 });
    }
    const int64_t share = kernels::even_share(size.inner, SortKeys::block / 2, vector_run),
                  parts = ceil_div(size.inner, share);
    const auto run = [&](int64_t first, int64_t count, std::byte*) {
      for (int64_t task = first; task < first + count; ++task) {
        const int64_t plane = task / parts, column = task % parts * share;
        const std::byte* const start = in + (plane * size.length * size.inner + column) * bytes;
        if (size.inner > 1) {
          in_columns(std::min(share, size.inner - column), start, size.inner,
                     out + plane * size.inner + column);
        } else {
          out[plane] = in_row(start);
        }
      }
    };
    kernels::for_runs(frame.parallel, size.outer * parts, size.length * std::min(share, size.inner), run);
  }

  SortKeys keys;
  bool takes_last;
  AroundAxes size;
  int64_t bytes;
  Address from, to;
};

/// The indices, with the axis kept.
Place extreme_indices(Lowering& lowering, size_t axis, const SortKeys& keys, bool takes_last) {
  const Order order = lowering.input(0).order();
  const Place x = lowering.input(0, order, Spacing::dense);
  Shape shape = x.shape;
  shape[axis] = 1;
  const Place indices = lowering.temporary(DataType::int64, shape, order);
  const auto search = [&]<class Key>(Key) -> Step {
    return Search<Key>{
        keys,      takes_last,     {x.shape, order, axis}, static_cast<int64_t>(size_of(x.type)),
        x.address, indices.address};
  };
  lowering.emit("arg_extreme", 0, keys.are_wide ? search(int64_t{}) : search(int32_t{}));
  return indices;
}

void emit_hardmax(Lowering& lowering, size_t axis, const Place& indices) {
  const Order order = lowering.input(0).order();
  const Place out = lowering.output(0, order, Spacing::dense);
  lowering.copy(scalar(lowering, out.type, 0).broadcast_to(out.shape), out);
  lowering.emit(
      "hardmax", 0,
      [size = AroundAxes(out.shape, order, axis), from = indices.address,
       to = out.address](const Frame& frame) {
        kernels::for_runs(
            frame.parallel, size.outer * size.inner, 8, [&](int64_t first, int64_t count, std::byte*) {
              for (int64_t line = first; line < first + count; ++line)
                frame.at(to)[(line / size.inner * size.length + frame.at<int64_t>(from)[line]) * size.inner +
                             line % size.inner] = 1;
            });
      });
}

}  // namespace

KernelPtr compile_arg_extreme(const Node& node, const Context& /*context*/) {
  const auto* op = node.op->as<ArgExtreme>();
  const auto* hardmax = node.op->as<Hardmax>();
  if (op == nullptr && (hardmax == nullptr || node.output()->fact.type != DataType::float32)) return nullptr;
  const SortKeys keys = sort_keys(node.input(0)->fact.type, op != nullptr && !op->largest, false);
  if (!keys.loop) return nullptr;
  return make_kernel([=](Lowering& lowering) {
    const Fact& x = *lowering.facts()[0];
    const size_t axis = resolve_axis(op != nullptr ? op->axis : hardmax->axis, x.rank());
    if (x.shape[axis].value() >= INT32_MAX) return false;
    const Place indices = extreme_indices(lowering, axis, keys, op != nullptr && op->last);
    if (op == nullptr) {
      emit_hardmax(lowering, axis, indices);
    } else {
      lowering.alias(0, indices.reshaped(lowering.output_shape()).value());
    }
    return true;
  });
}

}  // namespace plait::cpu
