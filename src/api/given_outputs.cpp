#include "api/given_outputs.hpp"

#include <cstring>
#include <utility>

#include "api/names.hpp"
#include "tensor/view.hpp"

namespace plait::detail {
namespace {

bool overlaps(const Tensor& target, const Tensor& other) {
  const auto start = reinterpret_cast<uintptr_t>(target.data()),
             other_start = reinterpret_cast<uintptr_t>(other.data());
  return std::max(start, other_start) < std::min(start + target.bytes(), other_start + other.bytes()) ||
         std::ranges::any_of(other.items(), [&](const Tensor& item) { return overlaps(target, item); });
}

}  // namespace

void require_apart(std::span<const Input> given, std::span<const Input> inputs) {
  for (size_t i = 0; i < given.size(); ++i) {
    for (const std::span<const Input> others : {inputs, given.first(i)}) {
      for (const Input& other : others) {
        require<InputError>(!overlaps(given[i].tensor, other.tensor),
                            "the array for the output '{}' shares memory with '{}'", given[i].name,
                            other.name);
      }
    }
  }
}

void offer_outputs(std::span<const Input> given, std::span<const TensorInfo> infos,
                   std::span<const size_t> wanted, std::span<Tensor> outputs) {
  for (const auto& [name, tensor] : given) {
    const TensorInfo* info = find_name(infos, name);
    if (info == nullptr)
      fail<InputError>("there is no output '{}'; the outputs are {}", name, quoted_names(infos));
    require<InputError>(wanted.empty() || std::ranges::count(wanted, info - infos.data()) > 0,
                        "the output '{}' has an array, but is not among those wanted", name);
    if (info->sequence || info->optional || tensor.is_sequence() || tensor.type() != info->dtype ||
        info->dtype == DataType::string || info->key_type != DataType::undefined)
      fail<InputError>("the output '{}' is {}, and cannot be written to an array of {}", name,
                       to_string(*info), tensor.type());
    require<InputError>(reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.type()) == 0,
                        "the array for the output '{}' is not aligned", name);
    require<InputError>(!std::exchange(outputs[info - infos.data()], tensor),
                        "the output '{}' is given twice", name);
  }
}

void fill_outputs(std::span<const Input> given, std::span<const TensorInfo> infos,
                  std::span<Tensor> outputs) {
  for (const auto& [name, tensor] : given) {
    Tensor& result = outputs[find_name(infos, name) - infos.data()];
    const Shape found = result.shape(), room = tensor.shape();
    require<InputError>(found == room, "the output '{}' has shape {}, but its array has {}", name, found,
                        room);
    if (result.data() != tensor.data() && tensor.size() > 0)
      std::memcpy(tensor.data(), result.data(), tensor.bytes());
    result = tensor;
  }
}

}  // namespace plait::detail
