// Making tensors, and reaching their numbers.
#include "memory.hpp"
#include "status.hpp"
#include "value.hpp"

namespace plait::ort {
namespace {

/// A tensor that has no elements yet.
struct Outline {
  Outline(const int64_t* sizes, size_t rank, DataType type) {
    expect<ErrorCode::not_implemented>(size_of(type) != 0, "plait has no tensors of type {}", name_of(type));
    content.type = type;
    for (const int64_t size : array_of(sizes, rank, "sizes")) {
      expect(size >= 0, "axis {} has the negative size {}", content.shape.size(), size);
      content.shape.push_back(size);
    }
    // This checks the rank and the size against plait's limits, and reads nothing.
    count = Tensor::borrow(type, content.shape, this).size();
    const size_t share = elements_per_byte(type);
    bytes = (count + share - 1) / share * size_of(type);
  }

  void require_room(const void* data, size_t available) const {
    expect(content.type != DataType::string, "a tensor of strings cannot lie in the caller's memory");
    expect(available >= bytes, "the tensor needs {} bytes, but its buffer has {}", bytes, available);
    expect(data != nullptr || bytes == 0, "the tensor's buffer is null");
  }

  Value* over(void* data, std::shared_ptr<const void> owner) {
    const int64_t packed_shape[] = {static_cast<int64_t>(bytes)};
    content.numbers = elements_per_byte(content.type) > 1
                          ? Tensor::borrow(DataType::uint8, packed_shape, data, std::move(owner))
                          : Tensor::borrow(content.type, content.shape, data, std::move(owner));
    return new Value(value_of(std::move(content)));
  }

  Value::Content content;
  size_t count = 0, bytes = 0;
};

void require_host(const Allocator& allocator) {
  if (const MemoryInfo* memory = allocator.info != nullptr ? allocator.info(&allocator) : nullptr)
    require_host(*memory);
}

const Tensor& numbers_of(const Value& value) {
  expect(value.tensor().type != DataType::string, "the tensor holds strings, not numbers");
  return value.content->numbers;
}

}  // namespace

Value::Content& Value::tensor() const {
  expect(kind() == ValueKind::tensor, "the value {}",
         content ? "is a sequence or a map, not a tensor" : "holds nothing");
  return *content;
}

void CreateTensorAsOrtValue(Allocator& allocator, const int64_t* sizes, size_t rank, DataType type,
                            Value*& value) {
  require_host(allocator);
  Outline outline(sizes, rank, type);
  if (type == DataType::string) {
    outline.content.strings.resize(outline.count);
    value = new Value(value_of(std::move(outline.content)));
    return;
  }
  const std::shared_ptr<char> memory = allocate<char>(allocator, outline.bytes);
  value = outline.over(memory.get(), memory);
}

void CreateTensorWithDataAsOrtValue(const MemoryInfo& memory, void* data, size_t bytes, const int64_t* sizes,
                                    size_t rank, DataType type, Value*& value) {
  require_host(memory);
  Outline outline(sizes, rank, type);
  outline.require_room(data, bytes);
  value = outline.over(data, nullptr);
}

void CreateTensorWithDataAndDeleterAsOrtValue(Allocator& deleter, void* data, size_t bytes,
                                              const int64_t* sizes, size_t rank, DataType type,
                                              Value*& value) {
  require_host(deleter);
  Outline outline(sizes, rank, type);
  outline.require_room(data, bytes);
  value = outline.over(data, Allocated<void>(data, {&deleter}));
}

void IsTensor(const Value& value, int& result) { result = value.kind() == ValueKind::tensor ? 1 : 0; }
void IsSparseTensor(const Value& /*value*/, int& result) { result = 0; }
void HasValue(const Value& value, int& result) { result = value.content ? 1 : 0; }
void GetValueType(const Value& value, ValueKind& kind) { kind = value.kind(); }

/// C++ callers read strings as the std::string that onnxruntime keeps too.
void GetTensorMutableData(Value& value, void*& data) {
  Value::Content& tensor = value.tensor();
  data = tensor.type == DataType::string ? tensor.strings.data() : tensor.numbers.data();
}

void GetTensorData(const Value& value, const void*& data) {
  Value handle = value;
  void* elements = nullptr;
  GetTensorMutableData(handle, elements);
  data = elements;
}

void GetTensorSizeInBytes(const Value& value, size_t& bytes) {
  const Value::Content& tensor = value.tensor();
  bytes = tensor.numbers.bytes();
  for (const std::string& text : tensor.strings) bytes += text.size();
}

void GetTensorMemoryInfo(const Value& value, const MemoryInfo*& memory) {
  value.tensor();
  memory = &host_memory();
}

void GetTensorElementTypeAndShapeDataReference(const Value& value, DataType& type, const int64_t*& sizes,
                                               size_t& rank) {
  const Value::Content& tensor = value.tensor();
  type = tensor.type;
  sizes = tensor.shape.empty() ? nullptr : tensor.shape.data();
  rank = tensor.shape.size();
}

void TensorAt(Value& value, const int64_t* index, size_t rank, void*& element) {
  const Tensor& numbers = numbers_of(value);
  const Value::Content& tensor = *value.content;
  expect(elements_per_byte(tensor.type) == 1, "an element of {} has no address", name_of(tensor.type));
  expect(rank == tensor.shape.size(), "the index has {} axes, but the tensor has {}", rank,
         tensor.shape.size());
  size_t position = 0, axis = 0;
  for (const int64_t place : array_of(index, rank, "indices")) {
    const int64_t size = tensor.shape[axis++];
    expect(place >= 0 && place < size, "the index {} is outside an axis of size {}", place, size);
    position = position * size + place;
  }
  element = static_cast<char*>(numbers.data()) + position * size_of(tensor.type);
}

}  // namespace plait::ort
