#include <atomic>
#include <cstring>
#include <plait/tensor.hpp>

#include "base/checked.hpp"
#include "base/memory.hpp"
#include "tensor/budget.hpp"
#include "tensor/device_elements.hpp"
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
  /// The items of several sequences, of which each has the first few. The longest may take a spare place.
  struct ItemList {
    ItemList(std::vector<Tensor> items, size_t used, size_t item_bytes)
        : places(std::move(items)), taken(used) {
      // Even empty items take memory, and a Loop may gather them without end.
      charge.take(places.size() * item_bytes);
    }

    std::vector<Tensor> places;
    std::atomic<size_t> taken;
    Budget::Charge charge;
  };

  Storage(DataType element_type, std::span<const int64_t> sizes) : type(element_type), shape(sizes) {
    require<UnsupportedError>(size_of(type) != 0, "tensors of type {} are not supported", type);
    for (const int64_t size : shape)
      require<InputError>(size >= 0, "the shape {} has a negative size", shape);
    count = element_count(shape);
    bytes = checked_multiply(count, static_cast<int64_t>(size_of(type)));
  }

  Storage(DataType element_type, std::shared_ptr<ItemList> items, size_t length) : Storage(element_type, {}) {
    count = bytes = 0;
    list = std::move(items);
    item_count = length;
  }

  DataType type;
  Shape shape;
  size_t count = 0;
  size_t bytes = 0;
  void* data = nullptr;
  Memory memory;                              // empty if borrowed
  std::shared_ptr<const void> owner;          // only if borrowed
  std::shared_ptr<DeviceElements> on_device;  // in place of the last three
  Budget::Charge charge;
  std::shared_ptr<ItemList> list;  // only for a sequence
  size_t item_count = 0;
  Tensor keys;          // only for a map
  mutable Memory text;  // what the strings point to, once with_own_text has copied it
  mutable Budget::Charge text_charge;
};

Tensor::Tensor(DataType type, std::span<const int64_t> shape) {
  auto storage = std::make_shared<Storage>(type, shape);
  storage->charge.take(storage->bytes);
  storage->memory = Memory(storage->bytes);
  storage->data = storage->memory.data();
  if (type == DataType::string)
    std::uninitialized_fill_n(static_cast<std::string_view*>(storage->data), storage->count, "");
  storage_ = std::move(storage);
}

Tensor Tensor::strings(std::span<const int64_t> shape, std::span<const std::string_view> elements) {
  const Tensor view =
      borrow(DataType::string, shape, elements.empty() ? static_cast<const void*>("") : elements.data());
  require<InputError>(view.size() == elements.size(), "the shape {} takes {} strings, but there are {}",
                      Shape(shape), view.size(), elements.size());
  return view.clone();
}

Tensor with_own_text(Tensor fresh) {
  if (fresh.type() != DataType::string) return fresh;
  const auto elements = fresh.values<std::string_view>();
  int64_t bytes = 0;
  for (const std::string_view element : elements) bytes = checked_add(bytes, std::ssize(element) + 1);
  fresh.storage_->text_charge.take(bytes);
  fresh.storage_->text = Memory(bytes);
  auto* next = reinterpret_cast<char*>(fresh.storage_->text.data());
  for (std::string_view& element : elements) {
    element = {next, element.copy(next, element.size())};
    next += element.size();
    *next++ = '\0';
  }
  return fresh;
}

Tensor Tensor::map(Tensor keys, const Tensor& values) {
  const auto is_plain = [](const Tensor& tensor) {
    return tensor && !tensor.is_sequence() && !tensor.keys();
  };
  require<InputError>(is_plain(keys) && keys.shape().size() == 1 &&
                          (keys.type() == DataType::int64 || keys.type() == DataType::string),
                      "the keys of a map must be a tensor of rank 1, of int64 or strings");
  const auto shape = values.shape();
  require<InputError>(
      is_plain(values) && (shape.size() == 1 || shape.size() == 2) && shape.back() == keys.shape()[0],
      "a map of {} keys cannot have values of shape {}", keys.size(), Shape(shape));
  auto storage = std::make_shared<Storage>(values.type(), shape);
  storage->data = values.data();
  storage->owner = std::make_shared<Tensor>(values);
  storage->keys = std::move(keys);
  Tensor result;
  result.storage_ = std::move(storage);
  return result;
}

Tensor Tensor::keys() const { return storage_ ? storage_->keys : Tensor(); }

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

Tensor tensor_of(DataType type, std::span<const int64_t> shape, std::shared_ptr<DeviceElements> elements) {
  require<InputError>(type != DataType::string, "strings cannot lie on the device '{}'", elements->device);
  auto storage = std::make_shared<Tensor::Storage>(type, shape);
  require<InputError>(elements->handle != nullptr || storage->count == 0,
                      "a tensor of shape {} has a null data pointer", storage->shape);
  storage->on_device = std::move(elements);
  Tensor tensor;
  tensor.storage_ = std::move(storage);
  return tensor;
}

DeviceElements* device_elements(const Tensor& tensor) {
  return tensor.storage_ ? tensor.storage_->on_device.get() : nullptr;
}

Tensor Tensor::sequence(DataType type, std::vector<Tensor> items) {
  for (size_t i = 0; i < items.size(); ++i) {
    require<InputError>(items[i] && !items[i].is_sequence() && !items[i].keys(),
                        "item {} of the sequence is not a tensor", i);
    require<InputError>(!items[i].storage_->on_device,
                        "item {} of the sequence lies on '{}'; copy it to 'cpu'", i, items[i].device());
    require<InputError>(items[i].type() == type, "item {} of a sequence of {} has type {}", i, type,
                        items[i].type());
  }
  const size_t count = items.size();
  Tensor result;
  result.storage_ = std::make_shared<Storage>(
      type, std::make_shared<Storage::ItemList>(std::move(items), count, sizeof(Storage)), count);
  return result;
}

Tensor appended(const Tensor& sequence, Tensor item) {
  using ItemList = Tensor::Storage::ItemList;
  std::shared_ptr<ItemList> list = sequence.storage_->list;
  const size_t count = sequence.items().size();
  if (size_t expected = count;
      count == list->places.size() || !list->taken.compare_exchange_strong(expected, count + 1)) {
    std::vector<Tensor> places(count + 1 + count / 2);
    std::ranges::copy(sequence.items(), places.begin());
    list = std::make_shared<ItemList>(std::move(places), count + 1, sizeof(Tensor::Storage));
  }
  list->places[count] = std::move(item);
  Tensor result;
  result.storage_ = std::make_shared<Tensor::Storage>(sequence.type(), std::move(list), count + 1);
  return result;
}

bool Tensor::is_sequence() const { return storage_ && storage_->list; }
std::span<const Tensor> Tensor::items() const {
  return is_sequence() ? std::span<const Tensor>(storage_->list->places).first(storage_->item_count)
                       : std::span<const Tensor>();
}

DataType Tensor::type() const { return storage_ ? storage_->type : DataType::undefined; }
std::span<const int64_t> Tensor::shape() const {
  return storage_ ? std::span<const int64_t>(storage_->shape) : std::span<const int64_t>();
}
size_t Tensor::size() const { return storage_ ? storage_->count : 0; }
size_t Tensor::bytes() const { return storage_ ? storage_->bytes : 0; }
std::string_view Tensor::device() const {
  return storage_ && storage_->on_device ? storage_->on_device->device : "cpu";
}

void* Tensor::address() const {
  if (!storage_) return nullptr;
  return storage_->on_device ? storage_->on_device->handle : storage_->data;
}

void* Tensor::data() const {
  if (!storage_) return nullptr;
  if (storage_->on_device)
    fail<InputError>("a tensor lies on '{}', where the host cannot read it; copy it to 'cpu'", device());
  return storage_->data;
}

bool Tensor::is_borrowed() const { return storage_ && storage_->memory.data() != storage_->data; }

Tensor Tensor::clone() const {
  if (!storage_) return {};
  if (is_sequence()) return map_items(*this, [](const Tensor& item) { return item.clone(); });
  Tensor copy(type(), shape());
  std::memcpy(copy.data(), data(), bytes());
  copy = with_own_text(std::move(copy));
  return keys() ? map(keys().clone(), copy) : copy;
}

void Tensor::require_type(DataType wanted) const {
  require<InputError>(!is_sequence(), "a sequence has items, not elements");
  require<InputError>(type() == wanted, "the tensor holds {}, not {}", type(), wanted);
}

Tensor unshared(Tensor value) {
  if (value.storage_.use_count() > 1 || value.is_borrowed()) return value.clone();
  if (!value.is_sequence()) return value;
  // A caller's sequence has no spare places, in which a later run would leave its items.
  if (value.storage_->list.use_count() > 1 || value.storage_->list->places.size() > value.items().size())
    value = map_items(value, [](const Tensor& item) { return item; });
  for (const Tensor& item : value.items()) {
    if (item.storage_.use_count() > 1 || item.is_borrowed()) return value.clone();
  }
  return value;
}

Tensor aligned(const Tensor& tensor) {
  if (tensor.is_sequence()) return map_items(tensor, aligned);
  const auto is_aligned = [](const Tensor& each) {
    return !each || device_elements(each) != nullptr ||
           reinterpret_cast<uintptr_t>(each.data()) % std::min(size_of(each.type()), sizeof(int64_t)) == 0;
  };
  return is_aligned(tensor) && is_aligned(tensor.keys()) ? tensor : tensor.clone();
}

}  // namespace plait
