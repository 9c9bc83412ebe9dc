// Pack and Unpack: codes of any radix in a stream of bits, along one axis.
#include <bit>

#include "base/checked.hpp"
#include "base/checkpoint.hpp"
#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

constexpr Types word_types{"uint8 or uint32", {DataType::uint8, DataType::uint32}};

/// The codes of a group are the digits of one number, which takes `group_bits`.
struct Packing : Op {
  explicit Packing(Attributes& attributes) : axis(attributes.take_or<int64_t>("axis", -1)) {
    if (const auto bits = attributes.take<int64_t>("bits")) {
      require(*bits >= 1 && *bits <= 8, "attribute 'bits' is {}; expected 1 to 8", *bits);
      require(!attributes.has("radix") && !attributes.has("group_size"),
              "it has 'bits' beside 'radix' or 'group_size'");
      radix = int64_t{1} << *bits;
    } else {
      radix = attributes.take_required<int64_t>("radix");
      group = attributes.take_required<int64_t>("group_size");
      require(radix >= 2 && radix <= 256 && group >= 1, "it cannot pack groups of {} codes of radix {}",
              group, radix);
    }
    for (int64_t i = 0; i < group; ++i, numbers *= radix)
      require(numbers <= INT64_MAX / radix, "{} codes of radix {} do not fit 63 bits", group, radix);
    group_bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
  }

  Continuity continuity() const final { return Continuity::sensitive; }

  Dim words_for(Dim codes, DataType word) const {
    if (!codes.is_constant()) return Dim::unknown();
    return ceil_div(checked_multiply(ceil_div(codes.value(), group), group_bits), bits_of(word));
  }

  /// The byte that holds a bit of a line of words, which are little-endian.
  static uint8_t& byte_with(const TensorView& words, Line line, int64_t bit) {
    const auto size = static_cast<int64_t>(size_of(words.type));
    return words.as<uint8_t>()[line.at(bit / 8 / size) * size + bit / 8 % size];
  }

  int64_t axis, radix = 0, group = 1;
  int64_t numbers = 1, group_bits = 0;
};

struct Pack final : Packing {
  explicit Pack(Attributes& attributes)
      : Packing(attributes), word(take_type(attributes, "output_type", DataType::uint8)) {
    require(word_types.contains(word), "attribute 'output_type' is {}; expected {}", word,
            word_types.description);
  }

  std::string_view name() const override { return "Pack"; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, {"uint8", {DataType::uint8}});
    node.output().type = word;
  }

  void infer_shapes(const Inference& node) const override {
    Dims shape = node.input(0).shape;
    Dim& length = shape[resolve_axis(axis, shape.size())];
    length = words_for(length, word);
    node.output().set_shape(shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView &x = node.input(0), &y = node.output();
    const AroundAxis codes(x.shape, axis), words(y.shape, axis);
    fill_zero(y, 0, y.size());
    for (int64_t line = 0; line < codes.line_count(); ++line) {
      for (int64_t first = 0, bit = 0; first < codes.length; first += group) {
        checkpoint(group_bits);
        int64_t number = 0;
        for (int64_t i = std::min(first + group, codes.length); i-- > first;) {
          const uint8_t code = x.as<uint8_t>()[codes.line(line).at(i)];
          require(code < radix, "the code {} is out of range; expected 0 to {}", code, radix - 1);
          number = number * radix + code;
        }
        for (int64_t i = 0; i < group_bits; ++i, ++bit)
          byte_with(y, words.line(line), bit) |= (number >> i & 1) << bit % 8;
      }
    }
  }

  DataType word;
};

/// Inputs: the words, and the number of codes.
struct Unpack final : Packing {
  using Packing::Packing;

  std::string_view name() const override { return "Unpack"; }
  InputUse input_use(size_t index) const override { return shaped_by_later_inputs(index); }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, word_types, 1);
    require_types(node, 1, types::indices);
    node.output().type = DataType::uint8;
  }

  void infer_shapes(const Inference& node) const override {
    const Dim count = integer_scalar(node.input(1), "the count");
    require(!count.is_constant() || count.value() >= 0, "the count is {}; expected 0 or more", count);
    Dims shape = node.input(0).shape;
    Dim& length = shape[resolve_axis(axis, shape.size())];
    const Dim needed = words_for(count, node.input(0).type);
    require(may_equal(length, needed), "{} codes take {} words, but there are {}", count, needed, length);
    length = count;
    node.output().set_shape(shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView &x = node.input(0), &y = node.output();
    const AroundAxis words(x.shape, axis), codes(y.shape, axis);
    for (int64_t line = 0; line < codes.line_count(); ++line) {
      for (int64_t first = 0, bit = 0; first < codes.length; first += group) {
        checkpoint(group_bits);
        int64_t number = 0;
        for (int64_t i = 0; i < group_bits; ++i, ++bit)
          number |= int64_t{byte_with(x, words.line(line), bit) >> bit % 8 & 1} << i;
        require(number < numbers, "a group holds {}; expected 0 to {}", number, numbers - 1);
        for (int64_t i = first; i < std::min(first + group, codes.length); ++i, number /= radix)
          y.as<uint8_t>()[codes.line(line).at(i)] = number % radix;
      }
    }
  }
};

template <class T>
OpPtr parse_packing(Attributes& attributes) {
  return make_op(T(attributes));
}

constexpr OpEntry packing_entries[] = {{"Pack", parse_packing<Pack>},
                                       {"Unpack", parse_packing<Unpack>, 2, 2}};

}  // namespace

extern constinit const OpTable packing_ops{packing_entries};

}  // namespace plait
