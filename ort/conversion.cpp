// Between onnxruntime's values and plait's tensors.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "status.hpp"
#include "value.hpp"

namespace plait::ort {
namespace {

Tensor unpacked(const Value::Content& packed) {
  const Tensor result(packed.type, packed.shape);
  const size_t share = elements_per_byte(packed.type), bits = 8 / share;
  const std::span<const uint8_t> bytes = packed.numbers.values<uint8_t>();
  auto* const elements = static_cast<uint8_t*>(result.data());
  for (size_t i = 0; i < result.size(); ++i)
    elements[i] = bytes[i / share] >> (i % share * bits) & ((1U << bits) - 1);
  return result;
}

Tensor packed(const Tensor& tensor) {
  const size_t share = elements_per_byte(tensor.type()), bits = 8 / share;
  const Tensor result(DataType::uint8, {static_cast<int64_t>((tensor.size() + share - 1) / share)});
  const std::span<uint8_t> bytes = result.values<uint8_t>();
  std::ranges::fill(bytes, 0);
  const auto* const elements = static_cast<const uint8_t*>(tensor.data());
  for (size_t i = 0; i < tensor.size(); ++i)
    bytes[i / share] |= (elements[i] & ((1U << bits) - 1)) << (i % share * bits);
  return result;
}

Value tensor_from_plait(const Tensor& tensor) {
  Value::Content content{.type = tensor.type(), .shape = {tensor.shape().begin(), tensor.shape().end()}};
  if (tensor.type() == DataType::string) {
    const auto strings = tensor.values<std::string_view>();
    content.strings.assign(strings.begin(), strings.end());
  } else {
    content.numbers = elements_per_byte(tensor.type()) > 1 ? packed(tensor) : tensor;
  }
  return value_of(std::move(content));
}

/// The positions of the distinct keys, in the keys' order.
template <class Key>
std::vector<size_t> sorted_positions(std::span<Key> keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key_at = [&](size_t position) { return keys[position]; };
  std::ranges::stable_sort(order, {}, key_at);
  order.erase(std::ranges::unique(order, {}, key_at).begin(), order.end());
  return order;
}

std::vector<size_t> order_of(const Tensor& keys) {
  return keys.type() == DataType::string ? sorted_positions(keys.values<std::string_view>())
                                         : sorted_positions(keys.values<int64_t>());
}

/// A list of the elements at `first` plus each position.
Value picked(const Tensor& tensor, size_t first, const std::vector<size_t>& positions) {
  const Tensor list(tensor.type(), {std::ssize(positions)});
  const size_t width = size_of(tensor.type());
  for (size_t i = 0; i < positions.size(); ++i) {
    std::memcpy(static_cast<char*>(list.data()) + i * width,
                static_cast<const char*>(tensor.data()) + (first + positions[i]) * width, width);
  }
  return tensor_from_plait(list);
}

Value map_of(const Value& keys, Value values) {
  return value_of({.kind = ValueKind::map,
                   .type = values.content->type,
                   .key_type = keys.content->type,
                   .items = {keys, std::move(values)}});
}

/// Each row of the values is a map.
Value maps_from_plait(const Tensor& rows) {
  const std::vector<size_t> order = order_of(rows.keys());
  const Value keys = picked(rows.keys(), 0, order);
  Value::Content sequence{.kind = ValueKind::sequence, .type = rows.type(), .key_type = rows.keys().type()};
  for (int64_t row = 0; row < rows.shape()[0]; ++row)
    sequence.items.push_back(map_of(keys, picked(rows, row * rows.keys().size(), order)));
  return value_of(std::move(sequence));
}

}  // namespace

Value value_of(Value::Content content) { return {std::make_shared<Value::Content>(std::move(content))}; }

size_t elements_per_byte(DataType type) {
  if (type == DataType::uint4 || type == DataType::int4 || type == DataType::float4_e2m1fn) return 2;
  return type == DataType::uint2 || type == DataType::int2 ? 4 : 1;
}

Value make_map(const Tensor& keys, const Tensor& values) {
  const std::vector<size_t> order = order_of(keys);
  return map_of(picked(keys, 0, order), picked(values, 0, order));
}

Tensor to_plait(const Value& value) {
  if (!value.content) return {};
  const Value::Content& content = *value.content;
  if (content.kind == ValueKind::map)
    return Tensor::map(to_plait(content.items[0]), to_plait(content.items[1]));
  if (content.kind == ValueKind::sequence) {
    expect<ErrorCode::not_implemented>(content.key_type == DataType::undefined,
                                       "only an output may be a sequence of maps");
    std::vector<Tensor> items(content.items.size());
    std::ranges::transform(content.items, items.begin(), to_plait);
    return Tensor::sequence(content.type, std::move(items));
  }
  if (content.type == DataType::string)
    return Tensor::strings(content.shape,
                           std::vector<std::string_view>(content.strings.begin(), content.strings.end()));
  return elements_per_byte(content.type) > 1 ? unpacked(content) : content.numbers;
}

Value from_plait(const Tensor& tensor) {
  if (!tensor) return {};
  if (tensor.keys())
    return tensor.shape().size() == 2 ? maps_from_plait(tensor) : make_map(tensor.keys(), tensor);
  if (!tensor.is_sequence()) return tensor_from_plait(tensor);
  Value::Content sequence{.kind = ValueKind::sequence, .type = tensor.type()};
  for (const Tensor& item : tensor.items()) sequence.items.push_back(tensor_from_plait(item));
  return value_of(std::move(sequence));
}

}  // namespace plait::ort
