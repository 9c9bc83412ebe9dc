#include "backends/plugin/accessors.hpp"

#include "backends/plugin/handles.hpp"
#include "backends/plugin/layout.hpp"

namespace plait::plugin {
namespace {

template <class T>
T item_or_null(const std::vector<T>& items, size_t index) {
  return index < items.size() ? items[index] : nullptr;
}

/// The number of attributes, if there is no such one.
size_t position_of(const plait_plugin_node* node, std::string_view name) {
  const auto& items = node->attributes.items();
  return std::find_if(items.begin(), items.end(), [&](const auto& item) { return item.first == name; }) -
         items.begin();
}

template <class T>
const T* find(const plait_plugin_node* node, std::string_view name) {
  const auto& items = node->attributes.items();
  const size_t position = position_of(node, name);
  return position < items.size() ? std::get_if<T>(&items[position].second) : nullptr;
}

template <class T>
size_t find_list(const plait_plugin_node* node, std::string_view name, const T** values) {
  const auto* const list = find<std::vector<T>>(node, name);
  *values = list != nullptr ? list->data() : nullptr;
  return list != nullptr ? list->size() : 0;
}

plait_plugin_tensor& changeable(plait_plugin_partition& partition, const plait_plugin_tensor& tensor) {
  require<DeviceError>(
      tensor.buffer < partition.buffers.size() && &partition.buffers[tensor.buffer] == &tensor,
      "the tensor is no input or output of the partition's nodes");
  return partition.buffers[tensor.buffer];
}

}  // namespace

const char* node_name(const plait_plugin_node* node) { return node->node->name.c_str(); }
const char* node_domain(const plait_plugin_node* /*node*/) { return ""; }
const char* node_op(const plait_plugin_node* node) { return node->op.c_str(); }
size_t node_input_count(const plait_plugin_node* node) { return node->inputs.size(); }
size_t node_output_count(const plait_plugin_node* node) { return node->outputs.size(); }

const plait_plugin_tensor* node_input(const plait_plugin_node* node, size_t index) {
  return item_or_null(node->inputs, index);
}

const plait_plugin_tensor* node_output(const plait_plugin_node* node, size_t index) {
  return item_or_null(node->outputs, index);
}

const char* attribute_name(const plait_plugin_node* node, size_t index) {
  const auto& items = node->attributes.items();
  return index < items.size() ? items[index].first.c_str() : nullptr;
}

int64_t attribute_int(const plait_plugin_node* node, const char* name, int64_t fallback) {
  const auto* const value = find<int64_t>(node, name);
  return value != nullptr ? *value : fallback;
}

float attribute_float(const plait_plugin_node* node, const char* name, float fallback) {
  const auto* const value = find<float>(node, name);
  return value != nullptr ? *value : fallback;
}

size_t attribute_ints(const plait_plugin_node* node, const char* name, const int64_t** values) {
  return find_list(node, name, values);
}

size_t attribute_floats(const plait_plugin_node* node, const char* name, const float** values) {
  return find_list(node, name, values);
}

const char* attribute_string(const plait_plugin_node* node, const char* name, size_t index) {
  const auto* texts = find<std::string>(node, name);
  const size_t count = texts != nullptr ? 1 : find_list(node, name, &texts);
  return index < count ? texts[index].c_str() : nullptr;
}

const plait_plugin_tensor* attribute_tensor(const plait_plugin_node* node, const char* name) {
  return item_or_null(node->attribute_tensors, position_of(node, name));
}

int32_t tensor_type(const plait_plugin_tensor* tensor) { return static_cast<int32_t>(tensor->type); }
int32_t tensor_rank(const plait_plugin_tensor* tensor) { return tensor->rank; }
const int64_t* tensor_shape(const plait_plugin_tensor* tensor) { return tensor->shape.data(); }

const void* tensor_data(const plait_plugin_tensor* tensor) {
  if (tensor->role != PLAIT_PLUGIN_CONSTANT) return nullptr;
  try {
    std::call_once(tensor->aligning, [&] { tensor->elements = aligned(tensor->elements); });
    return tensor->elements.data();
  } catch (const std::exception&) {
    // Out of memory. Only `claim` sees weights that need a copy, and there this is a safe answer.
    return nullptr;
  }
}

const plait_plugin_node* partition_node(const plait_plugin_partition* partition, size_t index) {
  return index < partition->nodes.size() ? &partition->nodes[index] : nullptr;
}

int32_t tensor_role(const plait_plugin_tensor* tensor) { return tensor->role; }
size_t tensor_buffer(const plait_plugin_tensor* tensor) { return tensor->buffer; }
const int64_t* tensor_strides(const plait_plugin_tensor* tensor) { return tensor->layout.strides.data(); }

void set_layout(plait_plugin_partition& partition, const plait_plugin_tensor& tensor, const int64_t* strides,
                int64_t start, int64_t bytes) {
  Layout& layout = changeable(partition, tensor).layout;
  const Layout stated{{strides, strides + tensor.rank}, start, bytes, layout.owner};
  try {
    check_layout(tensor.type, tensor.shape, stated, tensor.role != PLAIT_PLUGIN_INNER);
  } catch (const Error& error) {
    fail<DeviceError>("its layout for {}{} at {} is wrong: {}", tensor.type, tensor.shape,
                      layout.owner->label(), error.what());
  }
  layout = stated;
}

void drop_buffer(plait_plugin_partition& partition, const plait_plugin_tensor& tensor) {
  plait_plugin_tensor& changed = changeable(partition, tensor);
  require<DeviceError>(tensor.role != PLAIT_PLUGIN_OUTPUT,
                       "it dropped the buffer of an output of the partition, at {}",
                       tensor.layout.owner->label());
  changed.dropped = true;
}

size_t add_buffer(plait_plugin_partition& partition, const plait_plugin_node& node, int64_t bytes) {
  require<DeviceError>(bytes > 0, "it asked for a buffer of {} bytes for {}", bytes, node.node->label());
  plait_plugin_tensor& scratch = partition.buffers.emplace_back();
  scratch.type = DataType::uint8;
  scratch.shape = {bytes};
  scratch.role = PLAIT_PLUGIN_INNER;
  scratch.layout = {.strides = {1}, .bytes = bytes, .owner = node.node};
  return partition.buffers.size() - 1;
}

}  // namespace plait::plugin
