// What the type and shape rules of all operators share: sets of types, and reading and tracking integers.
#pragma once

#include <initializer_list>

#include "graph/op.hpp"

namespace plait {

/// A set of element types, with its name for messages.
struct Types {
  constexpr Types(std::string_view text, std::initializer_list<DataType> members, uint32_t more = 0)
      : description(text), mask(more) {
    for (const DataType type : members) mask |= 1U << static_cast<int>(type);
  }

  bool contains(DataType type) const { return (mask >> static_cast<int>(type) & 1) != 0; }

  std::string_view description;
  uint32_t mask;
};

namespace types {
using enum DataType;
inline constexpr Types floats{"a floating-point type", {float16, bfloat16, float32, float64}};
inline constexpr Types unsigned_integers{"an unsigned integer type", {uint8, uint16, uint32, uint64}};
inline constexpr Types integers{"an integer type", {int8, int16, int32, int64}, unsigned_integers.mask};
inline constexpr Types signed_numbers{"a signed numeric type", {int8, int16, int32, int64}, floats.mask};
inline constexpr Types numbers{"a numeric type", {}, floats.mask | integers.mask};
inline constexpr Types any{"a numeric type or bool", {boolean}, numbers.mask};
inline constexpr Types narrow_integers{"a 2- or 4-bit integer type", {int2, uint2, int4, uint4}};
inline constexpr Types narrow{"a type of 8 bits or fewer",
                              {float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu,
                               float6_e2m3fn, float6_e3m2fn, float4_e2m1fn},
                              narrow_integers.mask};
inline constexpr Types castable{"a numeric type or bool", {}, any.mask | narrow.mask};
/// For an operator that only copies elements.
inline constexpr Types movable{"any type", {string}, castable.mask};
inline constexpr Types only_string{"string", {string}};
inline constexpr Types indices{"int32 or int64", {int32, int64}};
inline constexpr Types only_bool{"bool", {boolean}};
inline constexpr Types only_float32{"float32", {float32}};
}  // namespace types

/// Checks those of the inputs from `first` on that are present, each on its own.
void require_types(const Inference& node, size_t first, const Types& allowed, size_t count = SIZE_MAX);

/// Checks that an input has the type of another.
void require_type_of(const Inference& node, size_t index, size_t other);

/// Checks that those of the inputs from `first` on that are present have one type, and returns it. The input
/// `first` must be present.
DataType common_type(const Inference& node, size_t first, const Types& allowed, size_t count = SIZE_MAX);

/// The type rule of an operator that rearranges its first input as its other, integer inputs say.
void infer_rearranged_types(const Inference& node);

/// The shape rule of an operator that works along an axis of its first input and keeps the shape.
void infer_shape_along(const Inference& node, int64_t axis);

/// `input_use` of an operator whose inputs after the first all decide the shape.
inline InputUse shaped_by_later_inputs(size_t index) {
  return index == 0 ? InputUse::elements : InputUse::decides_shape;
}

void require_rank(const Fact& fact, size_t rank, std::string_view what);
void require_rank_at_least(const Fact& fact, size_t rank, std::string_view what);
void require_shape(const Fact& fact, const Dims& expected, std::string_view what);
/// Exporters write scalars with rank 0 or 1, so any shape with one element passes.
void require_scalar(const Fact& fact, std::string_view what);
/// The value of a scalar of any type, cast to int64, as far as it is known. Throws Invalid if it is no
/// scalar.
Dim integer_scalar(const Fact& fact, std::string_view what);
/// For broadcasting in one direction only.
void require_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what);

/// Makes each axis non-negative. Throws Invalid if one is out of range or named twice.
Axes resolve_distinct_axes(const Axes& axes, size_t rank);

/// The axes 0, 1, ... up to `count`.
Axes first_axes(size_t count);

/// The elements of an int32 or int64 tensor as far as they are known, read without allocating.
class Integers {
 public:
  explicit Integers(const Fact& fact);

  /// False if even the number of elements is unknown, or the tensor has another type.
  explicit operator bool() const { return count_ >= 0; }
  size_t size() const { return count_; }
  Dim operator[](size_t index) const;

  /// The elements as the sizes of a shape. Throws Invalid if one is negative.
  Dims sizes() const;
  /// The elements, if all are constants. There may be at most one per axis.
  std::optional<Axes> constants() const;

 private:
  const Fact& fact_;
  int64_t count_ = -1;
};

/// The number of values to track for an output whose shape is set: 0 unless it is small and holds indices.
size_t trackable_count(const Fact& output);

/// Tracks `element(index)` as each of the output's values, if it is one whose values are tracked.
template <class F>
void track(Fact& output, const F& element) {
  output.tracked.resize(trackable_count(output));
  for (size_t i = 0; i < output.tracked.size(); ++i) output.tracked[i] = element(i);
}

/// A tracked value as an element of `type` holds it. A size is taken to fit in int32.
Dim narrowed(Dim value, DataType type);

}  // namespace plait
