#include <cstring>
#include <plait/tensor.hpp>

#include "base/checked.hpp"
#include "base/memory.hpp"
#include "tensor/budget.hpp"
#include "tensor/view.hpp"

namespace plait {
namespace {

Tensor map_items(const Tensor& sequence, Tensor (*function)(const Tensor&)) {
  std::vector<Tensor> items;
  items.reserve(sequence.items().size());
  for (const Tensor& item : sequence.items()) items.push_back(function(item));
  return Tensor::sequence(sequence.type(), std::move(items));
}

}  // namespace

struct Tensor::Storage {
  Storage(DataType element_type, std::span<const int64_t> sizes) : type(element_type), shape(sizes) {
    require<UnsupportedError>(size_of(type) != 0, "tensors of type {} are not supported", type);
    for (const int64_t size : shape)
      require<InputError>(size >= 0, "the shape {} has a negative size", shape);
    count = element_count(shape);
    bytes = checked_multiply(count, static_cast<int64_t>(size_of(type)));
  }

  DataType type;
  Shape shape;
  size_t count = 0;
  size_t bytes = 0;
  void* data = nullptr;
  Memory memory;                      // empty if borrowed
  std::shared_ptr<const void> owner;  // only if borrowed
  Budget::Charge charge;
  bool is_sequence = false;
  std::vector<Tensor> items;
};

Tensor::Tensor(DataType type, std::span<const int64_t> shape) {
  auto storage = std::make_shared<Storage>(type, shape);
  storage->charge.take(storage->bytes);
  storage->memory = Memory(storage->bytes);
  storage->data = storage->memory.data();
  storage_ = std::move(storage);
}

Tensor Tensor::borrow(DataType type, std::span<const int64_t> shape, const void* data,
                      std::shared_ptr<const void> owner) {
  auto storage = std::make_shared<Storage>(type, shape);
  if (storage->count == 0) return {type, shape};
  require<InputError>(data != nullptr, "a tensor of shape {} has a null data pointer", storage->shape);
  storage->data = const_cast<void*>(data);
  storage->owner = std::move(owner);
  Tensor tensor;
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor Tensor::sequence(DataType type, std::vector<Tensor> items) {
  for (size_t i = 0; i < items.size(); ++i) {
    require<InputError>(items[i] && !items[i].is_sequence(), "item {} of the sequence is not a tensor", i);
    require<InputError>(items[i].type() == type, "item {} of a sequence of {} has type {}", i, type,
                        items[i].type());
  }
  auto storage = std::make_shared<Storage>(type, std::span<const int64_t>());
  storage->count = storage->bytes = 0;
  // Even empty items take memory, and a Loop may gather them without end.
  storage->charge.take(items.size() * sizeof(Storage));
  storage->is_sequence = true;
  storage->items = std::move(items);
  Tensor result;
  result.storage_ = std::move(storage);
  return result;
}

bool Tensor::is_sequence() const { return storage_ && storage_->is_sequence; }
std::span<const Tensor> Tensor::items() const {
  return storage_ ? std::span<const Tensor>(storage_->items) : std::span<const Tensor>();
}

DataType Tensor::type() const { return storage_ ? storage_->type : DataType::undefined; }
std::span<const int64_t> Tensor::shape() const {
  return storage_ ? std::span<const int64_t>(storage_->shape) : std::span<const int64_t>();
}
size_t Tensor::size() const { return storage_ ? storage_->count : 0; }
size_t Tensor::bytes() const { return storage_ ? storage_->bytes : 0; }
void* Tensor::data() const { return storage_ ? storage_->data : nullptr; }
bool Tensor::is_borrowed() const { return storage_ && storage_->memory.data() != storage_->data; }

Tensor Tensor::clone() const {
  if (!storage_) return {};
  if (is_sequence()) return map_items(*this, [](const Tensor& item) { return item.clone(); });
  Tensor copy(type(), shape());
  std::memcpy(copy.data(), data(), bytes());
  return copy;
}

void Tensor::require_type(DataType wanted) const {
  require<InputError>(!is_sequence(), "a sequence has items, not elements");
  require<InputError>(type() == wanted, "the tensor holds {}, not {}", type(), wanted);
}

Tensor unshared(Tensor value) {
  if (value.storage_.use_count() > 1 || value.is_borrowed()) return value.clone();
  for (const Tensor& item : value.items()) {
    if (item.storage_.use_count() > 1 || item.is_borrowed()) return value.clone();
  }
  return value;
}

Tensor aligned(const Tensor& tensor) {
  if (tensor.is_sequence()) return map_items(tensor, aligned);
  if (!tensor || reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.type()) == 0) return tensor;
  return tensor.clone();
}

}  // namespace plait
