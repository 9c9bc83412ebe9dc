#include "ops/support/rules.hpp"

#include <cstring>
#include <numeric>

#include "ops/support/elements.hpp"

namespace plait {

void require_types(const Inference& node, size_t first, const Types& allowed, size_t count) {
  for (size_t index = first; index < node.inputs.size() && index - first < count; ++index) {
    if (!node.has(index)) continue;
    const DataType type = node.input(index).type;
    require<UnsupportedError>(size_of(type) != 0 && (types::any.contains(type) || allowed.contains(type)),
                              "input {} has type {}, which is not supported", index, type);
    require(allowed.contains(type), "input {} has type {}; expected {}", index, type, allowed.description);
  }
}

void require_type_of(const Inference& node, size_t index, size_t other) {
  const DataType found = node.input(index).type, expected = node.input(other).type;
  require(found == expected, "input {} has type {}; expected {}, like input {}", index, found, expected,
          other);
}

DataType common_type(const Inference& node, size_t first, const Types& allowed, size_t count) {
  require_types(node, first, allowed, count);
  for (size_t index = first; index < node.inputs.size() && index - first < count; ++index) {
    if (node.has(index)) require_type_of(node, index, first);
  }
  return node.input(first).type;
}

void infer_rearranged_types(const Inference& node) {
  const DataType type = common_type(node, 0, types::movable, 1);
  require_types(node, 1, types::indices);
  for (Fact& output : node.outputs) output.type = type;
}

void infer_shape_along(const Inference& node, int64_t axis) {
  resolve_axis(axis, node.input(0).rank());
  node.output().set_shape(node.input(0).shape);
}

void require_rank(const Fact& fact, size_t rank, std::string_view what) {
  require(fact.rank() == rank, "{} has shape {}; expected rank {}", what, fact.shape, rank);
}

void require_rank_at_least(const Fact& fact, size_t rank, std::string_view what) {
  require(fact.rank() >= rank, "{} has shape {}; expected rank {} or more", what, fact.shape, rank);
}

void require_shape(const Fact& fact, const Dims& expected, std::string_view what) {
  require(std::equal(fact.shape.begin(), fact.shape.end(), expected.begin(), expected.end(), may_equal),
          "{} has shape {}; expected {}", what, fact.shape, expected);
}

void require_scalar(const Fact& fact, std::string_view what) {
  require(may_equal(product(fact.shape), 1), "{} has shape {}; expected a scalar", what, fact.shape);
}

Dim integer_scalar(const Fact& fact, std::string_view what) {
  require_scalar(fact, what);
  if (fact.constant) return read<int64_t>(view_of(fact.constant));
  return fact.tracked.empty() ? Dim::unknown() : fact.tracked[0];
}

void require_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what) {
  bool fits = shape.size() <= target.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis].is(1) || may_equal(shape[axis], target[target.size() - shape.size() + axis]);
  }
  require(fits, "{} has shape {}, which does not broadcast to {}", what, shape, target);
}

Axes resolve_distinct_axes(const Axes& axes, size_t rank) {
  Axes resolved;
  for (const int64_t axis : axes) {
    const auto next = static_cast<int64_t>(resolve_axis(axis, rank));
    require(std::find(resolved.begin(), resolved.end(), next) == resolved.end(),
            "the axes {} name axis {} twice", axes, next);
    resolved.push_back(next);
  }
  return resolved;
}

Axes first_axes(size_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Integers::Integers(const Fact& fact) : fact_(fact) {
  if (!is_index(fact.type) || !fact.ranked) return;
  const Dim count = product(fact.shape);
  if (count.is_constant()) count_ = count.value();
}

Dim Integers::operator[](size_t index) const {
  if (!fact_.constant) return fact_.tracked.empty() ? Dim::unknown() : fact_.tracked[index];
  const auto read = [&](auto value) {
    std::memcpy(&value, static_cast<const char*>(fact_.constant.data()) + index * sizeof value, sizeof value);
    return Dim(value);
  };
  return fact_.type == DataType::int64 ? read(int64_t{}) : read(int32_t{});
}

Dims Integers::sizes() const {
  Dims dims(size());
  for (size_t i = 0; i < size(); ++i) dims[i] = (*this)[i];
  for (Dim& dim : dims) {
    if (dim.value() >= 0) continue;
    require(!dim.is_constant(), "the sizes {} include a negative one", dims);
    dim = Dim::unknown();
  }
  return dims;
}

std::optional<Axes> Integers::constants() const {
  if (!*this) return std::nullopt;
  Axes values(size());
  for (size_t i = 0; i < size(); ++i) {
    const Dim value = (*this)[i];
    if (!value.is_constant()) return std::nullopt;
    values[i] = value.value();
  }
  return values;
}

size_t trackable_count(const Fact& output) {
  const Integers values(output);
  return values && values.size() <= max_tracked_values ? values.size() : 0;
}

Dim narrowed(Dim value, DataType type) {
  const auto wrapped = static_cast<int32_t>(value.value());
  if (type == DataType::int64 || wrapped == value.value()) return value;
  return value.is_constant() ? Dim(wrapped) : Dim::unknown();
}

}  // namespace plait
