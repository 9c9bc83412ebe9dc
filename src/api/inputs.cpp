#include "api/inputs.hpp"

#include "api/names.hpp"
#include "tensor/view.hpp"

namespace plait {
namespace {

std::string to_text(const Dimension& size) {
  if (const auto* number = std::get_if<int64_t>(&size)) return std::to_string(*number);
  const auto* name = std::get_if<std::string>(&size);
  return name != nullptr ? *name : "?";
}

bool fits(std::span<const int64_t> shape, const std::vector<Dimension>& wanted) {
  if (shape.size() != wanted.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* size = std::get_if<int64_t>(&wanted[axis]);
    if (size != nullptr && *size != shape[axis]) return false;
  }
  return true;
}

// The usual accidents with images and batches.
std::string_view hint(const Shape& shape, const std::vector<Dimension>& wanted) {
  Shape batched = shape;
  if (shape.size() + 1 == wanted.size()) {
    batched.insert(0, 1);
    if (fits(batched, wanted)) return "; add a batch axis in front";
  }
  if (batched.size() != 4) return "";
  const bool needs_batch = shape.size() == 3;
  if (fits(Shape{batched[0], batched[3], batched[1], batched[2]}, wanted)) {
    return needs_batch
               ? "; it looks like one HWC image, and the model takes NCHW: add a batch axis in front, "
                 "then transpose with (0, 3, 1, 2)"
               : "; it looks like NHWC, and the model takes NCHW: transpose with (0, 3, 1, 2)";
  }
  if (!needs_batch && fits(Shape{shape[0], shape[2], shape[3], shape[1]}, wanted)) {
    return "; it looks like NCHW, and the model takes NHWC: transpose with (0, 2, 3, 1)";
  }
  return "";
}

void require_fit(const Tensor& tensor, const TensorInfo& wanted) {
  if (!tensor && wanted.optional) return;
  require<InputError>(static_cast<bool>(tensor), "input '{}' is a null tensor", wanted.name);
  if (tensor.is_sequence() != wanted.sequence) {
    fail<InputError>("input '{}' is a {}, but the model takes {}", wanted.name,
                     wanted.sequence ? "tensor" : "sequence", to_string(wanted));
  }
  require<InputError>(tensor.type() == wanted.dtype, "input '{}' has type {}, but the model takes {}",
                      wanted.name, tensor.type(), wanted.dtype);
  if (!wanted.shape || fits(tensor.shape(), *wanted.shape)) return;
  const Shape shape = tensor.shape();
  const size_t rank = wanted.shape->size();
  const std::string ranks = shape.size() == rank ? "" : fmt::format(" (rank {}, not {})", shape.size(), rank);
  fail<InputError>("input '{}' has shape {}{}, but the model takes {}{}", wanted.name, shape, ranks,
                   to_string(wanted), hint(shape, *wanted.shape));
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  std::string sizes = info.shape ? "" : "...";
  for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis)
    sizes += (axis == 0 ? "" : ", ") + to_text((*info.shape)[axis]);
  std::string text = fmt::format("{}[{}]", info.dtype, sizes);
  if (info.sequence) text = fmt::format("sequence({})", text);
  return info.optional ? fmt::format("optional({})", text) : text;
}

namespace detail {

void require_names(std::span<const Input> given, std::span<const TensorInfo> required,
                   std::span<const TensorInfo> optional) {
  size_t found = 0;
  for (const Input& input : given) {
    require<InputError>(find_name(given, input.name) == &input, "input '{}' is given twice", input.name);
    if (find_name(required, input.name) != nullptr) {
      ++found;
    } else if (find_name(optional, input.name) == nullptr) {
      fail<InputError>("the model has no input '{}'; its inputs are {}{}", input.name, quoted_names(required),
                       optional.empty() ? "" : ", and optionally " + quoted_names(optional));
    }
  }
  if (found == required.size()) return;
  std::vector<TensorInfo> missing;
  for (const TensorInfo& input : required) {
    if (find_name(given, input.name) == nullptr) missing.push_back(input);
  }
  fail<InputError>("missing input{} {}; the model's inputs are {}", missing.size() == 1 ? "" : "s",
                   quoted_names(missing), quoted_names(required));
}

void order_inputs(std::span<const Input> given, std::span<const TensorInfo> wanted,
                  std::span<Tensor> ordered) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Tensor& tensor = find_name(given, wanted[i].name)->tensor;
    require_fit(tensor, wanted[i]);
    ordered[i] = aligned(tensor);
  }
}

}  // namespace detail
}  // namespace plait
