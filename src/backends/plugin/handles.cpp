#include "backends/plugin/handles.hpp"

using namespace plait;

namespace {

plait_plugin_tensor& fill_from(plait_plugin_tensor& tensor, const Fact& fact) {
  tensor.type = fact.type;
  if (!fact.ranked) return tensor;
  tensor.rank = static_cast<int32_t>(fact.rank());
  for (const Dim dim : fact.shape) tensor.shape.push_back(dim.is_constant() ? dim.value() : -1);
  return tensor;
}

}  // namespace

const plait_plugin_node& plait_plugin_partition::add(const Node& node, Attributes attributes,
                                                     std::span<const Fact> facts) {
  const auto handle_of = [&](const Value* value, bool is_computed) {
    const plait_plugin_tensor*& handle = by_value_[value];
    if (value == nullptr || handle != nullptr) return handle;
    const Fact& fact = facts.empty() ? value->fact : facts[value->id];
    plait_plugin_tensor& tensor = fill_from(buffers.emplace_back(), fact);
    tensor.value = value;
    tensor.buffer = buffers.size() - 1;
    tensor.layout.owner = &node;
    if (is_computed) {
      tensor.role = value->is_output ? PLAIT_PLUGIN_OUTPUT : PLAIT_PLUGIN_INNER;
    } else {
      tensor.elements = known_elements(fact);
      tensor.role = tensor.elements ? PLAIT_PLUGIN_CONSTANT : PLAIT_PLUGIN_INPUT;
    }
    return handle = &tensor;
  };

  plait_plugin_node& added = nodes.emplace_back();
  added = {&node, std::string(node.op->name()), std::move(attributes)};
  for (const Value* input : node.inputs) added.inputs.push_back(handle_of(input, false));
  for (const Value* output : node.outputs) {
    const bool omitted = output->name.empty() && output->readers.empty() && !output->is_output;
    added.outputs.push_back(omitted ? nullptr : handle_of(output, true));
  }
  for (const auto& [name, attribute] : added.attributes.items()) {
    plait_plugin_tensor* tensor = nullptr;
    if (const Tensor* const elements = std::get_if<Tensor>(&attribute)) {
      tensor = &fill_from(attribute_tensors_.emplace_back(), Fact::of(*elements));
      tensor->elements = *elements;
    }
    added.attribute_tensors.push_back(tensor);
  }
  return added;
}
