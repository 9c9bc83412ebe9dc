// What is known about a tensor before it is computed: its type, its shape and, sometimes, its elements.
#pragma once

#include <optional>
#include <vector>

#include "graph/dim.hpp"
#include "graph/value_kind.hpp"
#include "tensor/view.hpp"

namespace plait {

using Dims = PerAxis<Dim>;

/// Integer tensors up to this many elements have their values tracked; Pad's list is the longest that a shape
/// can depend on.
inline constexpr size_t max_tracked_values = 64;

struct Fact {
  DataType type = DataType::undefined;
  bool ranked = false;  ///< if not, `shape` says nothing
  Dims shape;
  /// The elements of a small int32 or int64 tensor, such as the result of Shape, where a rule has tracked
  /// them. Some may be unknown. Empty if none are tracked; read them through `integers`.
  std::vector<Dim> tracked;
  /// The elements, if all are known. A large weight may be borrowed from the file, unaligned: see `aligned`.
  Tensor constant;
  /// Of a sequence, `type` and `shape` tell what all its items share. A map has the `type` of its values, and
  /// no rank.
  ValueKind kind = ValueKind::tensor;

  bool is_tensor() const { return kind == ValueKind::tensor; }
  /// Whether a plan can hold it.
  bool is_plannable() const { return is_tensor() && type != DataType::string; }

  static Fact of(DataType type, const Shape& shape);
  static Fact of(Tensor constant);

  size_t rank() const { return shape.size(); }
  /// A negative axis counts from the end. Throws Invalid if it is out of range.
  Dim dim(int64_t axis) const { return shape[resolve_axis(axis, rank())]; }
  void set_shape(const Dims& dims) {
    shape = dims;
    ranked = true;
  }

  /// The shape, if every size is a constant.
  std::optional<Shape> concrete_shape() const;
  /// True if it has at most `max_tracked_values` elements, whatever the inputs are.
  bool is_small() const;

  /// The elements of an int32 or int64 tensor, as far as they are known: constant, tracked, or unknown. Empty
  /// if even their number is unknown, or if they are not constant and number more than `max_tracked_values`.
  std::optional<std::vector<Dim>> integers() const;
  /// The same, but only if every element is a constant.
  std::optional<std::vector<int64_t>> known_integers() const;
  /// The value of a float32 constant that has one element.
  std::optional<float> known_float() const;
  /// True for a float32 constant with a denormal element, which a product would flush to zero if it absorbed
  /// it.
  bool holds_denormal() const;
};

Dims to_dims(const Shape& shape);
Dim product(std::span<const Dim> dims);

/// The shape to which both broadcast. Throws Invalid if they cannot.
Dims broadcast(const Dims& a, const Dims& b);

std::string to_string(const Dims& dims);
/// Such as "float32[s1, 3, 224, 224]".
std::string to_string(const Fact& fact);

}  // namespace plait

template <>
struct fmt::formatter<plait::Dims> : plait::FormatByToString {};
template <>
struct fmt::formatter<plait::Fact> : plait::FormatByToString {};
