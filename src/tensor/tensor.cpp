#include <cstring>
#include <plait/tensor.hpp>

#include "base/checked.hpp"
#include "base/memory.hpp"
#include "tensor/view.hpp"

namespace plait {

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
};

Tensor::Tensor(DataType type, std::span<const int64_t> shape) {
  auto storage = std::make_shared<Storage>(type, shape);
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

DataType Tensor::type() const { return storage_ ? storage_->type : DataType::undefined; }
std::span<const int64_t> Tensor::shape() const {
  return storage_ ? std::span<const int64_t>(storage_->shape) : std::span<const int64_t>();
}
size_t Tensor::size() const { return storage_ ? storage_->count : 0; }
size_t Tensor::bytes() const { return storage_ ? storage_->bytes : 0; }
void* Tensor::data() const { return storage_ ? storage_->data : nullptr; }
bool Tensor::is_borrowed() const { return storage_ && storage_->memory.data() == nullptr; }

Tensor Tensor::clone() const {
  if (!storage_) return {};
  Tensor copy(type(), shape());
  std::memcpy(copy.data(), data(), bytes());
  return copy;
}

void Tensor::require_type(DataType wanted) const {
  require<InputError>(type() == wanted, "the tensor holds {}, not {}", type(), wanted);
}

Tensor aligned(const Tensor& tensor) {
  if (!tensor || reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.type()) == 0) return tensor;
  return tensor.clone();
}

}  // namespace plait
