// Writing and reading the elements of a tensor of strings.
#include "status.hpp"
#include "value.hpp"

namespace plait::ort {
namespace {

std::string& string_at(const Value& value, size_t index) {
  std::vector<std::string>& strings = value.strings();
  expect(index < strings.size(), "there is no string {}; the tensor has {}", index, strings.size());
  return strings[index];
}

std::span<char> buffer_for(size_t needed, void* buffer, size_t bytes) {
  expect<ErrorCode::fail>(bytes >= needed, "the text has {} bytes, but its buffer has {}", needed, bytes);
  return array_of(static_cast<char*>(buffer), needed, "text");
}

}  // namespace

std::vector<std::string>& Value::strings() const {
  expect(tensor().type == DataType::string, "the tensor holds {}, not strings", name_of(content->type));
  return content->strings;
}

void FillStringTensor(Value& value, Names texts, size_t count) {
  std::vector<std::string>& strings = value.strings();
  expect(count == strings.size(), "there are {} strings for a tensor of {}", count, strings.size());
  std::ranges::copy(pointers_of(texts, count, "strings"), strings.begin());
}

void FillStringTensorElement(Value& value, Text text, size_t index) { string_at(value, index) = text; }

void GetResizedStringTensorElementBuffer(Value& value, size_t index, size_t bytes, char*& buffer) {
  std::string& text = string_at(value, index);
  text.resize(bytes);
  buffer = text.data();
}

void GetStringTensorDataLength(const Value& value, size_t& bytes) {
  value.strings();
  GetTensorSizeInBytes(value, bytes);
}

void GetStringTensorContent(const Value& value, void* buffer, size_t bytes, size_t* offsets, size_t count) {
  const std::vector<std::string>& strings = value.strings();
  expect<ErrorCode::fail>(count == strings.size(), "there are {} offsets for {} strings", count,
                          strings.size());
  size_t needed = 0, next = 0;
  GetStringTensorDataLength(value, needed);
  const std::span<char> text = buffer_for(needed, buffer, bytes);
  const std::span<size_t> starts = array_of(offsets, count, "offsets");
  for (size_t i = 0; i < count; ++i) {
    starts[i] = next;
    next += strings[i].copy(text.data() + next, strings[i].size());
  }
}

void GetStringTensorElementLength(const Value& value, size_t index, size_t& bytes) {
  bytes = string_at(value, index).size();
}

void GetStringTensorElement(const Value& value, size_t bytes, size_t index, void* buffer) {
  const std::string& text = string_at(value, index);
  text.copy(buffer_for(text.size(), buffer, bytes).data(), text.size());
}

}  // namespace plait::ort
