// TopK, in time linear in its input: a few are filtered out by a rising bar, and many are sorted by radix.
#include "backends/cpu/axes/keys.hpp"
#include "backends/cpu/context.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/move.hpp"
#include "ops/math/ranking.hpp"

namespace plait::cpu {
namespace {

/// Takes the largest keys of rows, and of equal ones the first.
template <class Key>
struct Selection {
  struct Item {
    Key key;
    int32_t index;
  };
  static constexpr auto comes_first = [](const Item& a, const Item& b) {
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
  };

  /// A comparison sort of at most so many takes no longer than the passes of a radix sort, or a millisecond.
  static constexpr int64_t most_filtered = 4096, shortest_for_radix = 128;
  /// Up to so many are kept in order as they come.
  static constexpr int64_t most_inserted = 32;

  bool filters() const {
    return k <= most_inserted || length < shortest_for_radix || (k <= most_filtered && 16 * k <= length);
  }
  int64_t room_items() const { return filters() ? 2 * k : 2 * length; }

  const Item* filter(const std::byte* in, Item* items) const {
    Key block[SortKeys::block], bar = std::numeric_limits<Key>::min();
    int64_t held = 0;
    bool is_barred = false;  // k items of at least `bar` have come
    const auto take = [&](Item item) {
      if (k <= most_inserted) {
        int64_t place = held < k ? held++ : k - 1;
        for (; place > 0 && items[place - 1].key < item.key; --place) items[place] = items[place - 1];
        items[place] = item;
        if (held < k) return;
      } else {
        items[held++] = item;
        if (held < 2 * k) return;
        std::nth_element(items, items + k - 1, items + held, comes_first);
        held = k;
      }
      bar = items[k - 1].key, is_barred = true;
    };
    for (int64_t first = 0; first < length; first += SortKeys::block) {
      const int64_t count = std::min(SortKeys::block, length - first);
      checkpoint(count);
      keys.make(count, in + first * bytes, block);
      for (int64_t run = 0; run < count; run += vector_run) {
        if (run + vector_run <= count && !any_reaches(block + run, bar)) continue;
        for (int64_t i = run; i < std::min(run + vector_run, count); ++i) {
          if (block[i] > bar || !is_barred) take({block[i], static_cast<int32_t>(first + i)});
        }
      }
    }
    if (k > most_inserted) std::sort(items, items + held, comes_first);
    return items;
  }

  const Item* sort(const std::byte* in, Item* items) const {
    constexpr size_t passes = sizeof(Key);
    const auto digit = [](Key key, size_t pass) {
      return static_cast<uint8_t>((key ^ std::numeric_limits<Key>::max()) >> (8 * pass));
    };
    int32_t starts[passes][256] = {};
    Key block[SortKeys::block];
    for (int64_t first = 0; first < length; first += SortKeys::block) {
      const int64_t count = std::min(SortKeys::block, length - first);
      checkpoint(count);
      keys.make(count, in + first * bytes, block);
      for (int64_t i = 0; i < count; ++i) {
        items[first + i] = {block[i], static_cast<int32_t>(first + i)};
#pragma GCC unroll 8
        for (size_t pass = 0; pass < passes; ++pass) ++starts[pass][digit(block[i], pass)];
      }
    }
    Item* spare = items + length;
    for (size_t pass = 0; pass < passes; ++pass) {
      int32_t* const next = starts[pass];
      if (next[digit(items->key, pass)] == length) continue;
      for (int32_t value = 0, total = 0; value < 256; ++value) total += std::exchange(next[value], total);
      for (int64_t first = 0; first < length; first += SortKeys::block) {
        checkpoint(SortKeys::block);
        for (const Item& item : std::span(items + first, std::min(SortKeys::block, length - first)))
          spare[next[digit(item.key, pass)]++] = item;
      }
      std::swap(items, spare);
    }
    return items;
  }

  void select(const Frame& frame, int64_t row, Item* room) const {
    const std::byte* const in = frame.at<std::byte>(from) + row * length * bytes;
    const Item* const chosen = filters() ? filter(in, room) : sort(in, room);
    kernels::with_bits_of(bytes, [&]<class Bits>(Bits) {
      Ticker ticker;
      Bits* const out = frame.at<Bits>(values) + row * k;
      auto* const positions = frame.at<int64_t>(indices);
      for (int64_t i = 0; i < k; ++i, ticker.tick()) {
        out[i] = reinterpret_cast<const Bits*>(in)[chosen[i].index];
        if (positions != nullptr) positions[row * k + i] = chosen[i].index;
      }
    });
  }

  void emit(Lowering& lowering, int64_t rows) const {
    const int64_t room_bytes = room_items() * sizeof(Item);
    // Scratch memory is there once for each thread, which a single long row has no use for.
    const Address shared =
        rows == 1 ? lowering.temporary(DataType::uint8, {room_bytes}, {0}).address : Address();
    if (!shared) lowering.reserve_scratch(room_bytes);
    lowering.emit("top_k", 0, [*this, rows, shared](const Frame& frame) {
      kernels::for_runs(
          frame.parallel, rows, length + 16 * k, [&](int64_t first, int64_t count, std::byte* scratch) {
            for (int64_t row = first; row < first + count; ++row)
              select(frame, row, shared ? frame.at<Item>(shared) : reinterpret_cast<Item*>(scratch));
          });
    });
  }

  SortKeys keys;
  int64_t length, k, bytes;
  Address from, values, indices;
};

bool lower_top_k(Lowering& lowering, const SortKeys& keys, int64_t along) {
  const Place given = lowering.input(0);
  const size_t axis = resolve_axis(along, given.rank());
  const int64_t length = given.shape[axis];
  if (length >= INT32_MAX) return false;
  const Order order = with_innermost(given.order(), axis);
  const auto output = [&](size_t index) {
    return index < lowering.output_count() ? lowering.output(index, order, Spacing::dense).address
                                           : Address();
  };
  const auto emit = [&]<class Key>(Key) {
    Selection<Key>{keys,
                   length,
                   lowering.output_shape()[axis],
                   static_cast<int64_t>(size_of(given.type)),
                   lowering.input(0, order, Spacing::dense).address,
                   output(0),
                   output(1)}
        .emit(lowering, given.size() / length);
  };
  keys.are_wide ? emit(int64_t{}) : emit(int32_t{});
  return true;
}

}  // namespace

KernelPtr compile_top_k(const Node& node, const Context& /*context*/) {
  const auto* op = node.op->as<TopK>();
  const SortKeys keys =
      op != nullptr ? sort_keys(node.input(0)->fact.type, !op->largest, !op->largest) : SortKeys();
  if (!keys.loop) return nullptr;
  return make_kernel(
      [keys, axis = op->axis](Lowering& lowering) { return lower_top_k(lowering, keys, axis); });
}

}  // namespace plait::cpu
