#include "api/given_outputs.hpp"

#include <utility>

#include "api/names.hpp"
#include "device/registry.hpp"
#include "device/tensors.hpp"
#include "tensor/view.hpp"

namespace plait::detail {
namespace {

bool overlaps(const Tensor& target, const Tensor& other) {
  const auto start = reinterpret_cast<uintptr_t>(target.address()),
             other_start = reinterpret_cast<uintptr_t>(other.address());
  const auto is_address = [&] {
    return device_elements(target) == nullptr || use_device(target.device()).attributes().has_addresses;
  };
  const bool meet =
      std::max(start, other_start) < std::min(start + target.bytes(), other_start + other.bytes());
  return (meet && target.device() == other.device() && (start == other_start || is_address())) ||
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
    require<InputError>(reinterpret_cast<uintptr_t>(tensor.address()) % size_of(tensor.type()) == 0,
                        "the array for the output '{}' is not aligned", name);
    require<InputError>(!std::exchange(outputs[info - infos.data()], tensor),
                        "the output '{}' is given twice", name);
  }
}

void fill_outputs(std::span<const Input> given, std::span<const TensorInfo> infos, std::span<Tensor> outputs,
                  std::optional<void*> stream) {
  for (const auto& [name, tensor] : given) {
    Tensor& result = outputs[find_name(infos, name) - infos.data()];
    const Shape found = result.shape(), room = tensor.shape();
    require<InputError>(found == room, "the output '{}' has shape {}, but its array has {}", name, found,
                        room);
    copy_elements(tensor, result, stream);
    result = tensor;
  }
}

}  // namespace plait::detail
