#include "api/inputs.hpp"

#include "api/convert_input.hpp"
#include "api/names.hpp"
#include "graph/value_kind.hpp"
#include "ops/text/unicode.hpp"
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
  const Tensor keys = tensor.keys();
  if (tensor.is_sequence() != wanted.sequence || keys.type() != wanted.key_type ||
      (keys && tensor.shape().size() != 1)) {
    const std::string found =
        keys ? describe_value(tensor.type(), "", tensor.shape().size() > 1, false, keys.type())
        : tensor.is_sequence() ? "sequence"
                               : "tensor";
    fail<InputError>("input '{}' is a {}, but the model takes {}", wanted.name, found, to_string(wanted));
  }
  try {
    require_utf8(tensor);
  } catch (const Invalid&) {
    rethrow_with_context(fmt::format("input '{}'", wanted.name), Blame::input);
  }
  if (!wanted.shape || fits(tensor.shape(), *wanted.shape)) return;
  const Shape shape = tensor.shape();
  const size_t rank = wanted.shape->size();
  const std::string ranks = shape.size() == rank ? "" : fmt::format(" (rank {}, not {})", shape.size(), rank);
  fail<InputError>("input '{}' has shape {}{}, but the model takes {}{}", wanted.name, shape, ranks,
                   to_string(wanted), hint(shape, *wanted.shape));
}

// False unless `given` names each input once.
bool place_by_name(std::span<const Input> given, const detail::Executable& executable,
                   std::span<Tensor> ordered) {
  if (given.size() != ordered.size()) return false;
  for (const Input& input : given) {
    const auto position = executable.input_positions.find(input.name);
    if (position == executable.input_positions.end()) return false;
    ordered[position->second] = input.tensor;
  }
  for (size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i] && detail::find_name(given, executable.inputs[i].name) == nullptr) return false;
  }
  return true;
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  std::string sizes = info.shape ? "" : "...";
  for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis)
    sizes += (axis == 0 ? "" : ", ") + to_text((*info.shape)[axis]);
  return describe_value(info.dtype, "[" + sizes + "]", info.sequence, info.optional, info.key_type);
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

void order_inputs(std::span<const Input> given, const Executable& executable,
                  std::span<const TensorInfo> optional, std::span<Tensor> ordered) {
  if (!place_by_name(given, executable, ordered)) require_names(given, executable.inputs, optional);
  for (size_t i = 0; i < ordered.size(); ++i) {
    Tensor& tensor = ordered[i];
    const TensorInfo& wanted = executable.inputs[i];
    // Callers of onnxruntime feed a scalar as a list of one, such as Silero VAD's sample rate.
    if (wanted.shape && wanted.shape->empty() && !tensor.shape().empty() && tensor.size() == 1 &&
        !tensor.keys())
      tensor = Tensor::borrow(tensor.type(), {}, tensor.data(), std::make_shared<Tensor>(tensor));
    require_fit(tensor, wanted);
    tensor = tensor && tensor.type() != wanted.dtype ? convert_input(tensor, wanted) : aligned(tensor);
  }
}

}  // namespace detail
}  // namespace plait
