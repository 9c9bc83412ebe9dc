#include "graph/fact.hpp"

#include <cmath>
#include <cstring>

namespace plait {
namespace {

template <class T>
T read_unaligned(const Tensor& tensor, size_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(tensor.data()) + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace

Fact Fact::of(DataType type, const Shape& shape) {
  Fact fact;
  fact.type = type;
  fact.set_shape(to_dims(shape));
  return fact;
}

Fact Fact::of(Tensor constant) {
  Fact fact = of(constant.type(), constant.shape());
  fact.constant = std::move(constant);
  return fact;
}

bool Fact::is_small() const {
  const auto sizes = concrete_shape();
  return is_plannable() && sizes && static_cast<size_t>(element_count(*sizes)) <= max_tracked_values;
}

std::optional<Shape> Fact::concrete_shape() const {
  if (!ranked) return std::nullopt;
  Shape sizes(rank());
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (!shape[axis].is_constant()) return std::nullopt;
    sizes[axis] = shape[axis].value();
  }
  return sizes;
}

std::optional<std::vector<Dim>> Fact::integers() const {
  if (!is_index(type) || !ranked) return std::nullopt;
  if (constant) {
    std::vector<Dim> values(constant.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = type == DataType::int64 ? read_unaligned<int64_t>(constant, i)
                                          : read_unaligned<int32_t>(constant, i);
    }
    return values;
  }
  if (!tracked.empty()) return tracked;
  const Dim count = product(shape);
  if (!count.is_constant() || static_cast<size_t>(count.value()) > max_tracked_values) return std::nullopt;
  return std::vector<Dim>(count.value(), Dim::unknown());
}

std::optional<std::vector<int64_t>> Fact::known_integers() const {
  const auto dims = integers();
  if (!dims) return std::nullopt;
  std::vector<int64_t> values;
  values.reserve(dims->size());
  for (const Dim dim : *dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

std::optional<float> Fact::known_float() const {
  if (constant.type() != DataType::float32 || constant.size() != 1) return std::nullopt;
  return read_unaligned<float>(constant, 0);
}

bool Fact::holds_denormal() const {
  for (size_t i = 0; constant.type() == DataType::float32 && i < constant.size(); ++i) {
    if (std::fpclassify(read_unaligned<float>(constant, i)) == FP_SUBNORMAL) return true;
  }
  return false;
}

Dims to_dims(const Shape& shape) {
  Dims dims(shape.size());
  std::copy(shape.begin(), shape.end(), dims.begin());
  return dims;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim left = a[a.size() - back];
    const Dim right = b[b.size() - back];
    Dim& size = result[result.size() - back];
    if (left.is(1) || right.is(1) || left == right) {
      size = left.is(1) ? right : left;
    } else {
      require(may_equal(left, right), "cannot broadcast {} with {}", a, b);
      // A symbol may stand for 1, so only a constant settles the size.
      size = left.is_constant() ? left : right.is_constant() ? right : Dim::unknown();
    }
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const Dim dim : dims) text += (text.empty() ? "" : ", ") + to_string(dim);
  return "[" + text + "]";
}

std::string to_string(const Fact& fact) {
  return describe_value(fact.type, fact.ranked ? to_string(fact.shape) : "[...]", is_sequence(fact.kind),
                        is_optional(fact.kind), key_type(fact.kind));
}

}  // namespace plait
