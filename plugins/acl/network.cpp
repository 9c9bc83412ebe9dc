#include "network.hpp"

#include <arm_compute/runtime/NEON/functions/NECopy.h>
#include <arm_compute/runtime/NEON/functions/NEPermute.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace acl {
namespace {

using arm_compute::DataType;
using arm_compute::ITensorInfo;

/// The library's strides and offsets have 32 bits, and some are signed.
constexpr size_t max_bytes = size_t{1} << 30;

DataType library_type(int32_t type) {
  if (type == PLAIT_FLOAT32) return DataType::F32;
  return type == PLAIT_UINT8 ? DataType::QASYMM8 : DataType::S32;
}

/// A list over ONNX's axes, in the order in which the layout stores them.
Sizes in_layout(Sizes list, DataLayout layout, int64_t missing) {
  if (layout == DataLayout::NCHW) return list;
  list.insert(list.begin(), max_rank - list.size(), missing);
  return {list[0], list[2], list[3], list[1]};
}

/// True if both layouts put its elements in one order, with channels as the rows.
bool is_one_pixel(Value value) { return value.rank() == 4 && value.shape()[2] == 1 && value.shape()[3] == 1; }

void check_size(const arm_compute::TensorShape& shape) {
  size_t bytes = sizeof(float);
  for (size_t axis = 0; axis < shape.num_dimensions(); ++axis) {
    const size_t padded = shape[axis] + (axis == 0 ? 16 : 0);
    decline_unless(padded <= max_bytes / bytes, "a tensor is too large for the library");
    bytes *= padded;
  }
}

void require_ok(plait_status status) {
  if (status != PLAIT_OK) throw std::runtime_error(host->last_error());
}

void fill(Tensor& tensor, const void* data, const Sizes& strides) {
  const ITensorInfo& info = *tensor.info();
  const size_t size = info.element_size();
  for (size_t i = 0; i < info.tensor_shape().total_size(); ++i) {
    size_t to = info.offset_first_element_in_bytes(), from = 0, rest = i;
    for (size_t axis = 0; axis < strides.size(); rest /= info.dimension(axis++)) {
      const size_t index = rest % info.dimension(axis);
      to += index * info.strides_in_bytes()[axis];
      from += index * strides[axis] * size;
    }
    std::memcpy(tensor.buffer() + to, static_cast<const char*>(data) + from, size);
  }
}

class PaddedCopy final : public arm_compute::IFunction {
 public:
  void configure(const Tensor* from, Tensor* to, int64_t top, int64_t left) {
    from_ = from;
    to_ = to;
    top_ = static_cast<int>(top);
    left_ = static_cast<int>(left);
  }

  void run() override {
    const ITensorInfo& info = *from_->info();
    // Zero is the zero point in uint8, and bytes of 0 in float32.
    std::memset(to_->buffer(), info.quantization_info().uniform().offset, to_->info()->total_size());
    for (int image = 0; image < static_cast<int>(info.dimension(3)); ++image) {
      for (int y = 0; y < static_cast<int>(info.dimension(2)); ++y) {
        for (int x = 0; x < static_cast<int>(info.dimension(1)); ++x) {
          std::memcpy(to_->ptr_to_element({0, x + left_, y + top_, image}),
                      from_->ptr_to_element({0, x, y, image}), info.dimension(0) * info.element_size());
        }
      }
    }
  }

 private:
  const Tensor* from_ = nullptr;
  Tensor* to_ = nullptr;
  int top_ = 0, left_ = 0;
};

}  // namespace

void check(const arm_compute::Status& status) {
  if (!status) throw Declined("the library says: " + status.error_description());
}

Tensor* Network::make(int32_t type, const Sizes& shape, DataLayout layout,
                      const QuantizationInfo& quantization) {
  arm_compute::TensorShape sizes(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    decline_unless(shape[shape.size() - 1 - axis] > 0, "the library takes no empty tensor");
    sizes.set(axis, shape[shape.size() - 1 - axis]);
  }
  check_size(sizes);
  arm_compute::TensorInfo info(sizes, 1, library_type(type), quantization);
  info.set_data_layout(layout);
  Tensor& tensor = tensors_.emplace_back();
  tensor.allocator()->init(info);
  return &tensor;
}

Tensor* Network::bind(Value value, DataLayout layout, const QuantizationInfo& quantization, bool is_own) {
  Tensor* const tensor = make(value.type(), in_layout(value.shape(), layout, 1), layout, quantization);
  bindings_.push_back({tensor, is_own ? value : Value(), node_});
  return forms_[value.handle].emplace_back(tensor);
}

Tensor* Network::constant(Value value, const Sizes& shape, const Sizes& strides, DataLayout layout,
                          const QuantizationInfo& quantization) {
  Tensor* const tensor = make(value.type(), shape, layout, quantization);
  constants_.push_back({tensor, value.data(), {strides.rbegin(), strides.rend()}});
  return tensor;
}

void Network::permute(Tensor* from, Tensor* to) {
  const bool to_planes = to->info()->data_layout() == DataLayout::NCHW;
  const auto order =
      to_planes ? arm_compute::PermutationVector(1U, 2U, 0U) : arm_compute::PermutationVector(2U, 0U, 1U);
  check(arm_compute::NEPermute::validate(from->info(), to->info(), order));
  add<arm_compute::NEPermute>().configure(from, to, order);
}

Tensor* Network::scratch_like(const Tensor& model, const arm_compute::TensorShape& shape) {
  check_size(shape);
  Tensor& tensor = tensors_.emplace_back();
  tensor.allocator()->init(
      arm_compute::TensorInfo(model.info()->clone()->reset_padding().set_tensor_shape(shape)));
  bindings_.push_back({&tensor, {}, node_});
  return &tensor;
}

Tensor* Network::copy(Tensor* source) {
  Tensor* const target = scratch_like(*source, source->info()->tensor_shape());
  check(arm_compute::NECopy::validate(source->info(), target->info()));
  add<arm_compute::NECopy>().configure(source, target);
  return target;
}

Tensor* Network::pad(Tensor* image, const Sizes& pads) {
  arm_compute::TensorShape shape = image->info()->tensor_shape();
  // The library usually drops outer axes of size 1, but its depthwise kernel needs the stride of the rows.
  constexpr bool drops_axes = false;
  shape.set(1, shape[1] + pads[1] + pads[3], drops_axes);
  shape.set(2, shape[2] + pads[0] + pads[2], drops_axes);
  Tensor* const padded = scratch_like(*image, shape);
  add<PaddedCopy>().configure(image, padded, pads[0], pads[1]);
  return padded;
}

DataLayout Network::layout_of(Value value) const {
  const auto found = forms_.find(value.handle);
  return found != forms_.end() ? found->second.front()->info()->data_layout() : DataLayout::NCHW;
}

Tensor* Network::read(Value value, DataLayout layout, const std::optional<QuantizationInfo>& quantization) {
  const QuantizationInfo stated =
      quantization.value_or(value.type() == PLAIT_UINT8 ? QuantizationInfo(1, 0) : QuantizationInfo());
  if (value.role() == PLAIT_PLUGIN_CONSTANT) {
    const Sizes shape = value.shape();
    Sizes strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
    return constant(value, in_layout(shape, layout, 1), in_layout(strides, layout, 0), layout, stated);
  }
  std::vector<Tensor*>& forms = forms_[value.handle];
  if (forms.empty()) bind(value, is_one_pixel(value) ? layout : DataLayout::NCHW, stated, true);

  Tensor* arranged = nullptr;
  for (Tensor* form : forms) {
    if (form->info()->data_layout() != layout) continue;
    if (!quantization || form->info()->quantization_info() == *quantization) return form;
    arranged = form;
  }
  Tensor* const original = forms.front();
  Tensor* const form = arranged != nullptr
                           ? forms.emplace_back(copy(arranged))
                           : bind(value, layout, original->info()->quantization_info(), false);
  if (arranged == nullptr) permute(original, form);
  // Only now: both functions just move bytes, but insist on equal scales.
  if (quantization) form->info()->set_quantization_info(*quantization);
  return form;
}

Tensor* Network::write(Value value, DataLayout layout, const QuantizationInfo& quantization) {
  const bool is_own = value.role() == PLAIT_PLUGIN_INNER || layout == DataLayout::NCHW || is_one_pixel(value);
  return bind(value, layout, quantization, is_own);
}

void Network::written(Value value) {
  Tensor* const result = forms_.at(value.handle).front();
  if (value.role() != PLAIT_PLUGIN_OUTPUT || layout_of(value) == DataLayout::NCHW || is_one_pixel(value))
    return;
  permute(result, bind(value, DataLayout::NCHW, result->info()->quantization_info(), true));
}

void Network::state_layout(plait_plugin_partition* partition, Binding& binding) const {
  const ITensorInfo& info = *binding.tensor->info();
  const auto bytes = static_cast<int64_t>(info.total_size());
  if (!binding.value)
    return require_ok(host->add_buffer(partition, binding.node.handle, bytes, &binding.buffer));

  Sizes strides(binding.value.rank());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    constexpr size_t channels_last[] = {3, 0, 2, 1};
    const size_t dimension =
        info.data_layout() == DataLayout::NHWC ? channels_last[axis] : strides.size() - 1 - axis;
    strides[axis] = static_cast<int64_t>(info.strides_in_bytes()[dimension] / info.element_size());
  }
  const auto start = static_cast<int64_t>(info.offset_first_element_in_bytes());
  require_ok(host->set_layout(partition, binding.value.handle, strides.data(), start, bytes));
  binding.buffer = host->tensor_buffer(binding.value.handle);
}

void Network::complete(plait_plugin_partition* partition) {
  for (const auto& [value, forms] : forms_) {
    for (const Tensor* form : forms) {
      // A convolution would take the pixels to be evenly spaced, and give wrong values.
      const arm_compute::PaddingSize padding = form->info()->padding();
      decline_unless(padding.top + padding.bottom == 0,
                     "the library has put gaps between the rows of a shared image");
    }
  }
  std::set<const plait_plugin_tensor*> bound{nullptr};
  for (Binding& binding : bindings_) {
    state_layout(partition, binding);
    bound.insert(binding.value.handle);
  }
  // The rest are constants, which have been copied, and results that were fused away.
  for (size_t i = 0; host->partition_node(partition, i) != nullptr; ++i) {
    const Node node{host->partition_node(partition, i)};
    for (size_t j = 0; j < node.input_count(); ++j) {
      if (bound.count(node.input(j).handle) == 0)
        require_ok(host->drop_buffer(partition, node.input(j).handle));
    }
  }

  for (const auto& [tensor, data, strides] : constants_) {
    tensor->allocator()->allocate();
    fill(*tensor, data, strides);
  }
  for (const auto& layer : layers_) layer->prepare();
  for (const Constant& constant : constants_) {
    if (!constant.tensor->is_used()) constant.tensor->allocator()->free();
  }
  constants_.clear();
  forms_.clear();
}

void Network::run(const plait_plugin_pointer* buffers) {
  const std::lock_guard lock(mutex_);
  for (const Binding& binding : bindings_) {
    const auto [memory, offset] = buffers[binding.buffer];
    binding.tensor->allocator()->import_memory(static_cast<char*>(memory) + offset).throw_if_error();
  }
  for (const auto& layer : layers_) layer->run();
}

}  // namespace acl
