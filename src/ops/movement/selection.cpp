// Operators that keep some of a tensor's elements, or their indices, as its values decide.
#include <cmath>
#include <compare>
#include <limits>

#include "base/checkpoint.hpp"
#include "graph/constants.hpp"
#include "ops/families.hpp"
#include "ops/support/dynamic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/sort_key.hpp"
#include "ops/support/walk.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

using Positions = std::vector<int64_t>;

/// A tensor and the axis along which to select. Without an axis it is taken as flat.
struct Selectable {
  Selectable(const Tensor& tensor, std::optional<int64_t> along) : view(view_of(tensor)) {
    if (along) {
      axis = resolve_axis(*along, view.rank());
    } else {
      view.shape = {view.size()};
    }
  }

  AroundAxis around() const { return {view.shape, static_cast<int64_t>(axis)}; }

  Tensor take(const Positions& positions) const {
    Shape shape = view.shape;
    shape[axis] = std::ssize(positions);
    Tensor result(view.type, shape);
    if (result.size() == 0) return result;
    const int64_t outer = around().outer, length = around().length, inner = around().inner;
    const TensorView target = view_of(result);
    with_bits_type(view.type, [&](auto bits) {
      using Bits = decltype(bits);
      Bits* next = target.as<Bits>();
      for (int64_t block = 0; block < outer; ++block) {
        const Bits* const rows = view.as<Bits>() + block * length * inner;
        for (const int64_t position : positions) {
          if (inner == 1) {
            *next++ = rows[position];
          } else {
            next = std::copy_n(rows + position * inner, inner, next);
          }
        }
        checkpoint(std::ssize(positions) * inner);
      }
    });
    return with_own_text(std::move(result));
  }

  TensorView view;
  size_t axis = 0;
};

void infer_selected_shape(const Inference& node, std::optional<int64_t> axis) {
  if (!axis) return node.output().set_shape({Dim::unknown()});
  if (!node.input(0).ranked) return;
  Dims shape = node.input(0).shape;
  shape[resolve_axis(*axis, shape.size())] = Dim::unknown();
  node.output().set_shape(shape);
}

struct NonZero final : DynamicOp {
  std::string_view name() const override { return "NonZero"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    require_types(node, 0, types::any);
    node.output().type = DataType::int64;
  }

  void infer_shapes(const Inference& node) const override {
    const Fact& x = node.input(0);
    node.output().set_shape({x.ranked ? Dim(std::ssize(x.shape)) : Dim::unknown(), Dim::unknown()});
  }

  /// An element is not 0 if it has one of the bits of `mask`.
  template <class Bits>
  static Tensor find(const TensorView& x, Bits mask) {
    const std::span<const Bits> elements(x.as<Bits>(), x.size());
    int64_t count = 0;
    for (const Bits element : elements) count += (element & mask) != 0 ? 1 : 0;
    Tensor result(DataType::int64, {std::ssize(x.shape), count});
    if (result.size() == 0) return result;

    const Shape rows = x.shape.slice(0, x.rank() - 1);
    const int64_t width = x.shape.back();
    int64_t* const indices = result.values<int64_t>().data();
    int64_t* const columns = indices + std::ssize(rows) * count;
    Shape row(rows.size());
    int64_t found = 0;
    for (const Bits* next = elements.data(); found < count; next += width, advance(row, rows)) {
      const int64_t first = found;
      // Every column is written and only some are kept, since a branch on the data would be mispredicted.
      for (int64_t column = 0; column < width && found < count; ++column) {
        columns[found] = column;
        found += (next[column] & mask) != 0 ? 1 : 0;
      }
      for (int64_t axis = 0; axis < std::ssize(rows); ++axis)
        std::fill(indices + axis * count + first, indices + axis * count + found, row[axis]);
      checkpoint(width);
    }
    return result;
  }

  void run(const DynamicArguments& node) const override {
    const TensorView x = view_of(node.input(0));
    with_bits_type<false>(x.type, [&](auto bits) {
      using Bits = decltype(bits);
      constexpr Bits all = std::numeric_limits<Bits>::max();
      node.output() = find<Bits>(x, is_floating(x.type) ? all >> 1 : all);  // -0 is 0
    });
  }
};

/// Inputs: data, and a condition for each position of the axis.
struct Compress final : DynamicOp {
  std::string_view name() const override { return "Compress"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    require_types(node, 1, types::only_bool);
    node.output().type = common_type(node, 0, types::movable, 1);
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(1).ranked) require_rank(node.input(1), 1, "the condition");
    infer_selected_shape(node, axis);
  }

  void run(const DynamicArguments& node) const override {
    const Selectable x(node.input(0), axis);
    const TensorView condition = view_of(node.input(1));
    require(condition.rank() == 1, "the condition has shape {}; expected rank 1", condition.shape);
    const std::span<const uint8_t> flags(condition.as<uint8_t>(), condition.size());
    const size_t count = flags.size() - std::count(flags.begin(), flags.end(), 0);
    Budget::require_room(count * sizeof(int64_t));
    Positions kept(count);
    for (size_t i = 0, found = 0; found < count; found += flags[i++] != 0 ? 1 : 0)
      kept[found] = static_cast<int64_t>(i);
    const int64_t length = x.view.shape[x.axis];
    if (count > 0 && kept.back() >= length)
      fail("the condition selects position {} of an axis of size {}", kept.back(), length);
    node.output() = x.take(kept);
  }

  std::optional<int64_t> axis;
};

/// Outputs: the distinct slices, where each first occurs, which one each position holds, and their counts.
struct Unique final : DynamicOp {
  std::string_view name() const override { return "Unique"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    for (Fact& output : node.outputs) output.type = DataType::int64;
    node.output().type = common_type(node, 0, types::any);
  }

  void infer_shapes(const Inference& node) const override {
    infer_selected_shape(node, axis);
    for (Fact& output : node.outputs.subspan(1)) output.set_shape({Dim::unknown()});
  }

  /// The keys of each position's slice, one slice after another.
  static std::vector<uint64_t> slice_keys(const Selectable& x) {
    const AroundAxis around = x.around();
    std::vector<uint64_t> keys(x.view.size());
    with_wide_type(x.view.type, [&](auto wide) {
      for (int64_t line = 0; !keys.empty() && line < around.line_count(); ++line) {
        int64_t next = line;
        for_each_value<decltype(wide)>(x.view, around.line(line), [&](auto value) {
          keys[next] = sort_key(value);
          next += around.line_count();
        });
      }
    });
    return keys;
  }

  /// For each position, the first that holds an equal slice. `firsts` gains those, in the slices' order.
  static Positions find_firsts(const Selectable& x, Positions& firsts) {
    const std::vector<uint64_t> keys = slice_keys(x);
    const int64_t length = x.around().length, width = x.around().line_count();
    struct Item {
      uint64_t head;  // the first key, which settles most comparisons without a look into `keys`
      int64_t position;
    };
    Ticker ticker;
    const auto compare = [&](const Item& a, const Item& b) {
      ticker.tick();
      if (a.head != b.head || width <= 1) return a.head <=> b.head;
      checkpoint(width);
      const uint64_t *left = &keys[a.position * width], *right = &keys[b.position * width];
      return std::lexicographical_compare_three_way(left, left + width, right, right + width);
    };
    std::vector<Item> items;
    items.reserve(length);
    for (int64_t i = 0; i < length; ++i, ticker.tick()) items.push_back({width > 0 ? keys[i * width] : 0, i});
    std::stable_sort(items.begin(), items.end(),
                     [&](const Item& a, const Item& b) { return std::is_lt(compare(a, b)); });
    Positions first_of(length);
    for (int64_t i = 0; i < length; ++i) {
      if (i == 0 || std::is_neq(compare(items[i - 1], items[i]))) firsts.push_back(items[i].position);
      first_of[items[i].position] = firsts.back();
    }
    return first_of;
  }

  void run(const DynamicArguments& node) const override {
    const Selectable x(node.input(0), axis);
    const int64_t length = x.around().length;
    // An empty tensor can have an axis of any length.
    require<LimitError>(length <= INT32_MAX, "it has {} slices; the limit is {}", length, INT32_MAX);
    constexpr size_t words_per_position = 5;  // the items, the sort's buffer and the result
    Budget::require_room((x.view.size() + words_per_position * length) * sizeof(int64_t));
    Positions firsts;
    Positions inverse = find_firsts(x, firsts);
    Ticker ticker;
    if (!sorted) {
      std::sort(firsts.begin(), firsts.end(), [&](int64_t a, int64_t b) {
        ticker.tick();
        return a < b;
      });
    }
    node.output(0) = x.take(firsts);
    if (node.wants(1)) node.output(1) = list_tensor(firsts);
    if (!node.wants(2)) return;

    Positions number_of(length), counts(firsts.size());
    for (int64_t i = 0; i < std::ssize(firsts); ++i, ticker.tick()) number_of[firsts[i]] = i;
    for (int64_t& entry : inverse) {
      entry = number_of[entry];
      ++counts[entry];
      ticker.tick();
    }
    node.output(2) = list_tensor(inverse);
    if (node.wants(3)) node.output(3) = list_tensor(counts);
  }

  std::optional<int64_t> axis;
  bool sorted = true;
};

OpPtr parse_compress(Attributes& attributes) {
  Compress op;
  op.axis = attributes.take<int64_t>("axis");
  return make_op(op);
}

OpPtr parse_unique(Attributes& attributes) {
  Unique op;
  op.axis = attributes.take<int64_t>("axis");
  op.sorted = attributes.take_flag("sorted", true);
  return make_op(op);
}

constexpr OpEntry selection_entries[] = {
    {"Compress", parse_compress, 2, 2},
    {"NonZero", plain<NonZero>},
    {"Unique", parse_unique, 1, 1, 4},
};

}  // namespace

extern constinit const OpTable selection_ops{selection_entries};

}  // namespace plait
