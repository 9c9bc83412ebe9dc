// Making sequences and maps, and taking them apart.
#include "status.hpp"
#include "value.hpp"

namespace plait::ort {
namespace {

const std::vector<Value>& items_of(const Value& value) {
  expect<ErrorCode::fail>(value.kind() == ValueKind::sequence || value.kind() == ValueKind::map,
                          "the value is neither a sequence nor a map");
  return value.content->items;
}

Value map_from(std::span<const Value* const> parts) {
  expect<ErrorCode::fail>(parts.size() == 2, "a map is made of its keys and its values, not of {} tensors",
                          parts.size());
  const DataType key_type = parts[0]->tensor().type;
  expect<ErrorCode::fail>(key_type == DataType::int64 || key_type == DataType::string,
                          "a map's keys are int64 or strings, not {}", name_of(key_type));
  parts[1]->tensor();
  const Tensor keys = to_plait(*parts[0]), values = to_plait(*parts[1]);
  expect<ErrorCode::fail>(keys.size() == values.size(), "a map has {} keys, but {} values", keys.size(),
                          values.size());
  return make_map(keys, values);
}

Value sequence_from(std::span<const Value* const> items) {
  expect<ErrorCode::fail>(!items.empty(), "a sequence needs an item, from which it takes its type");
  const ValueKind kind = items[0]->kind();
  expect<ErrorCode::fail>(kind == ValueKind::tensor || kind == ValueKind::map,
                          "a sequence's items are tensors or maps");
  Value::Content sequence{
      .kind = ValueKind::sequence, .type = items[0]->content->type, .key_type = items[0]->content->key_type};
  for (const Value* item : items) {
    expect<ErrorCode::fail>(item->kind() == kind && item->content->type == sequence.type &&
                                item->content->key_type == sequence.key_type,
                            "item {} of the sequence has another type than the first", sequence.items.size());
    sequence.items.push_back(*item);
  }
  return value_of(std::move(sequence));
}

}  // namespace

void CreateValue(const Value* const* parts, size_t count, ValueKind kind, Value*& value) {
  expect<ErrorCode::fail>(kind == ValueKind::sequence || kind == ValueKind::map,
                          "only a sequence or a map is made of other values");
  const auto given = pointers_of(parts, count, "values");
  value = new Value(kind == ValueKind::map ? map_from(given) : sequence_from(given));
}

void GetValueCount(const Value& value, size_t& count) { count = items_of(value).size(); }

/// A tensor is copied, so that writing to it leaves the container alone.
void GetValue(const Value& value, int index, Allocator* /*allocator*/, Value*& item) {
  const std::vector<Value>& items = items_of(value);
  expect<ErrorCode::fail>(index >= 0 && index < std::ssize(items), "there is no item {}; the value has {}",
                          index, items.size());
  Value::Content copy = *items[index].content;
  if (copy.numbers) copy.numbers = copy.numbers.clone();
  item = new Value(value_of(std::move(copy)));
}

}  // namespace plait::ort
