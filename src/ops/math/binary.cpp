#include "ops/math/binary.hpp"

#include <cstring>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using BinaryKind = Binary::Kind;

/// Integers round toward zero.
template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "cannot divide the integer {} by zero", a);
    if (is_negative(b) && b == static_cast<T>(-1)) return negated(a);
  }
  return a / b;
}

/// Has the sign of the dividend.
template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmod(a, b);
  return minus(a, times(quotient(a, b), b));
}

/// Has the sign of the divisor.
template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (rest == 0) return std::copysign(rest, b);
  }
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (is_negative(exponent)) base = quotient(T{1}, base);
    T result = 1;
    for (auto rest = static_cast<uint64_t>(magnitude(exponent)); rest != 0; rest /= 2) {
      if (rest % 2 == 1) result = times(result, base);
      base = times(base, base);
    }
    return result;
  }
}

/// Replaces each of `left` with its result.
template <class T>
void apply(BinaryKind kind, T* left, const T* right, int64_t count) {
  const auto each = [=](auto function) {
    for (int64_t i = 0; i < count; ++i) left[i] = static_cast<T>(function(left[i], right[i]));
  };
  // clang-format off
  switch (kind) {
    case BinaryKind::add: return each([](T a, T b) { return plus(a, b); });
    case BinaryKind::sub: return each([](T a, T b) { return minus(a, b); });
    case BinaryKind::mul: return each([](T a, T b) { return times(a, b); });
    case BinaryKind::div: return each(quotient<T>);
    case BinaryKind::pow: return each(power<T>);
    case BinaryKind::mod: return each(floored_remainder<T>);
    case BinaryKind::fmod: return each(truncated_remainder<T>);
    case BinaryKind::max: return each([](T a, T b) { return larger(a, b); });
    case BinaryKind::min: return each([](T a, T b) { return smaller(a, b); });
    case BinaryKind::prelu: return each([](T a, T b) { return is_negative(a) ? times(a, b) : a; });
    case BinaryKind::equal: return each([](T a, T b) { return a == b; });
    case BinaryKind::less: return each([](T a, T b) { return a < b; });
    case BinaryKind::less_or_equal: return each([](T a, T b) { return a <= b; });
    case BinaryKind::greater: return each([](T a, T b) { return a > b; });
    case BinaryKind::greater_or_equal: return each([](T a, T b) { return a >= b; });
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    switch (kind) {
      case BinaryKind::logical_and: case BinaryKind::bitwise_and: return each([](T a, T b) { return a & b; });
      case BinaryKind::logical_or: case BinaryKind::bitwise_or: return each([](T a, T b) { return a | b; });
      case BinaryKind::logical_xor: case BinaryKind::bitwise_xor: return each([](T a, T b) { return a ^ b; });
      case BinaryKind::shift_left: return each([](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
      default: return each([](T a, uint64_t b) -> T { return b < 64 ? a >> b : is_negative(a) ? -1 : 0; });
    }
  }
  // clang-format on
}

Dim tracked_result(BinaryKind kind, Dim a, Dim b) {
  const bool divides = kind == BinaryKind::div || kind == BinaryKind::mod || kind == BinaryKind::fmod;
  if (divides && b.is(0)) return Dim::unknown();
  int64_t left = a.value(), right = b.value(), unused = 0;
  if (a.is_constant() && b.is_constant()) {
    apply(kind, &left, &right, 1);
    return left;
  }
  // Dim's arithmetic throws on overflow, where the kernel wraps.
  if (left == INT64_MIN || right == INT64_MIN) return Dim::unknown();
  if (kind == BinaryKind::add) return __builtin_add_overflow(left, right, &unused) ? Dim::unknown() : a + b;
  if (kind == BinaryKind::sub) return __builtin_sub_overflow(left, right, &unused) ? Dim::unknown() : a - b;
  if (kind == BinaryKind::mul) return __builtin_mul_overflow(left, right, &unused) ? Dim::unknown() : a * b;
  if (divides) {
    const Dim exact = exact_div(a, b);
    return kind == BinaryKind::div || exact.is_unknown() ? exact : 0;
  }
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  // Max or Min. Symbols are never negative, so factors on either side of 0 settle the order.
  if (a == b) return a;
  if (left >= 0 && right <= 0) return kind == BinaryKind::max ? a : b;
  if (left <= 0 && right >= 0) return kind == BinaryKind::max ? b : a;
  return Dim::unknown();
}

bool compares(BinaryKind kind) { return kind >= BinaryKind::equal && kind <= BinaryKind::greater_or_equal; }

const Types& binary_types(BinaryKind kind) {
  if (kind >= BinaryKind::bitwise_and) return types::integers;
  if (kind >= BinaryKind::logical_and) return types::only_bool;
  static constexpr Types comparable{"a numeric type, bool or string", {DataType::string}, types::any.mask};
  return kind == BinaryKind::equal ? comparable : types::numbers;
}

OpPtr parse_mod(Attributes& attributes) {
  return make_op(Binary(attributes.take_flag("fmod") ? BinaryKind::fmod : BinaryKind::mod));
}

OpPtr parse_bit_shift(Attributes& attributes) {
  require(attributes.has("direction"), "the required attribute 'direction' is missing");
  const bool right = attributes.take_choice<bool>("direction", {"LEFT", "RIGHT"});
  return make_op(Binary(right ? BinaryKind::shift_right : BinaryKind::shift_left));
}

template <BinaryKind kind>
constexpr auto bare_binary = plain<Binary, kind>;

// In the order of Binary::Kind, which finds its name here. The forms of Mod, and of BitShift, share an entry.
constexpr OpEntry binary_entries[] = {
    {"Add", bare_binary<BinaryKind::add>, 2, 2},
    {"Sub", bare_binary<BinaryKind::sub>, 2, 2},
    {"Mul", bare_binary<BinaryKind::mul>, 2, 2},
    {"Div", bare_binary<BinaryKind::div>, 2, 2},
    {"Pow", bare_binary<BinaryKind::pow>, 2, 2},
    {"Mod", parse_mod, 2, 2},
    {"Max", bare_binary<BinaryKind::max>, 2, 2},
    {"Min", bare_binary<BinaryKind::min>, 2, 2},
    {"PRelu", bare_binary<BinaryKind::prelu>, 2, 2},
    {"Equal", bare_binary<BinaryKind::equal>, 2, 2},
    {"Less", bare_binary<BinaryKind::less>, 2, 2},
    {"LessOrEqual", bare_binary<BinaryKind::less_or_equal>, 2, 2},
    {"Greater", bare_binary<BinaryKind::greater>, 2, 2},
    {"GreaterOrEqual", bare_binary<BinaryKind::greater_or_equal>, 2, 2},
    {"And", bare_binary<BinaryKind::logical_and>, 2, 2},
    {"Or", bare_binary<BinaryKind::logical_or>, 2, 2},
    {"Xor", bare_binary<BinaryKind::logical_xor>, 2, 2},
    {"BitwiseAnd", bare_binary<BinaryKind::bitwise_and>, 2, 2},
    {"BitwiseOr", bare_binary<BinaryKind::bitwise_or>, 2, 2},
    {"BitwiseXor", bare_binary<BinaryKind::bitwise_xor>, 2, 2},
    {"BitShift", parse_bit_shift, 2, 2},
    {"Where", plain<Where>, 3, 3},
};

}  // namespace

extern constinit const OpTable binary_ops{binary_entries};

std::string_view Binary::name() const {
  const size_t shared = (kind >= BinaryKind::fmod ? 1 : 0) + (kind >= BinaryKind::shift_right ? 1 : 0);
  return binary_entries[static_cast<size_t>(kind) - shared].name;
}

Continuity Binary::continuity() const {
  return kind <= BinaryKind::prelu && kind != BinaryKind::mod && kind != BinaryKind::fmod
             ? Continuity::continuous
             : Continuity::sensitive;
}

void Binary::infer_types(const Inference& node) const {
  require_types(node, 0, binary_types(kind));
  const DataType type = kind == BinaryKind::pow ? common_type(node, 0, types::signed_numbers, 1)
                                                : common_type(node, 0, binary_types(kind));
  node.output().type = compares(kind) ? DataType::boolean : type;
}

void Binary::infer_shapes(const Inference& node) const {
  const Fact &a = node.input(0), &b = node.input(1);
  Fact& y = node.output();
  if (kind == BinaryKind::prelu) require_broadcasts_to(b.shape, a.shape, "the slope");
  y.set_shape(kind == BinaryKind::prelu ? a.shape : broadcast(a.shape, b.shape));

  const size_t count = kind <= BinaryKind::min && kind != BinaryKind::pow ? trackable_count(y) : 0;
  if (count == 0) return;
  const Integers left(a), right(b);
  const auto lines_up = [&](const Integers& values) {
    return values && (values.size() == 1 || values.size() == count);
  };
  if (!lines_up(left) || !lines_up(right)) return;
  track(y, [&](size_t i) {
    return narrowed(tracked_result(kind, left[i % left.size()], right[i % right.size()]), y.type);
  });
}

void Binary::compute(const Arguments& node) const {
  const TensorView &a = node.input(0), &b = node.input(1), &y = node.output();
  const Walk walk(y.shape, {stretched(a.shape, y.shape), stretched(b.shape, y.shape)});
  if (a.type == DataType::string) {
    return walk.for_each_element([&](int64_t i, const Walk::Offsets& at) {
      const std::string_view left = a.as<std::string_view>()[at[0]];
      checkpoint(std::ssize(left) + 1);
      y.as<bool>()[i] = left == b.as<std::string_view>()[at[1]];
    });
  }
  // Only Pow mixes types. Its integer base wraps to the same result in the exponent's wide type.
  with_wide_type(is_floating(a.type) ? a.type : b.type, [&]<class T>(T) {
    walk.for_each_run([&](const Walk::Run& run) {
      WideBlock<T> left, right;
      load(a, run.operands[0], left.data());
      load(b, run.operands[1], right.data());
      apply(kind, left.data(), right.data(), run.dense.count);
      store(y, run.dense, left.data());
    });
  });
}

std::string_view Where::name() const { return "Where"; }

void Where::infer_types(const Inference& node) const {
  require_types(node, 0, types::only_bool, 1);
  node.output().type = common_type(node, 1, types::movable);
}

void Where::infer_shapes(const Inference& node) const {
  node.output().set_shape(
      broadcast(node.input(0).shape, broadcast(node.input(1).shape, node.input(2).shape)));
}

void Where::compute(const Arguments& node) const {
  const TensorView &condition = node.input(0), &a = node.input(1), &b = node.input(2), &y = node.output();
  const Walk walk(y.shape, {stretched(condition.shape, y.shape), stretched(a.shape, y.shape),
                            stretched(b.shape, y.shape)});
  with_bits_type(y.type, [&]<class Bits>(Bits) {
    walk.for_each_run([&](const Walk::Run& run) {
      const auto [tests, chosen, others, unused] = run.operands;
      const auto* const flags = condition.as<const uint8_t>();
      const Bits *const first = a.as<const Bits>(), *const second = b.as<const Bits>();
      Bits* const out = y.as<Bits>() + run.dense.offset;
      for (int64_t i = 0; i < tests.count; ++i) {
        std::memcpy(out + i, flags[tests.at(i)] != 0 ? first + chosen.at(i) : second + others.at(i),
                    sizeof(Bits));
      }
    });
  });
}

}  // namespace plait
