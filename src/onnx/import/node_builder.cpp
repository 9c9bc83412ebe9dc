#include "onnx/import/node_builder.hpp"

#include "graph/constants.hpp"
#include "ops/math/cast.hpp"
#include "ops/text/on_strings.hpp"

namespace plait::onnx {
namespace {

const OpEntry& entry_of(std::string_view domain, std::string_view op_type) {
  const OpEntry* const entry = find_op(domain, op_type);
  if (entry == nullptr) fail<UnsupportedError>("it needs the operator {}, which is not supported", op_type);
  return *entry;
}

std::string describe_range(size_t least, size_t most) {
  if (least == most) return std::to_string(least);
  return most == OpEntry::many ? fmt::format("at least {}", least) : fmt::format("{} to {}", least, most);
}

/// For Node::attributes, which outlives the file.
std::shared_ptr<const Attributes> keep(const Attributes& attributes) {
  const auto kept = std::make_shared<Attributes>(attributes);
  for (const auto& [name, value] : attributes.items()) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) kept->set(name, owned(*tensor));
  }
  return kept;
}

/// Plug-ins take a node with attributes for the ONNX operator of its name.
void record(Node& node, std::string_view op_type, std::shared_ptr<const Attributes> attributes) {
  if (node.op->name() == op_type) node.attributes = std::move(attributes);
}

}  // namespace

Value* NodeBuilder::input(size_t index) const {
  Value* const value = optional_input(index);
  require(value != nullptr, "input {} is missing, but is not optional", index);
  return value;
}

void NodeBuilder::set_input(size_t index, Value* value) {
  if (index >= inputs.size()) inputs.resize(index + 1);
  inputs[index] = value;
}

void NodeBuilder::require_arity(size_t min_inputs, size_t max_inputs, size_t max_outputs) const {
  if (inputs.size() < min_inputs || inputs.size() > max_inputs) {
    fail("it has {} inputs; expected {}", inputs.size(), describe_range(min_inputs, max_inputs));
  }
  if (output_count > max_outputs)
    fail("it has {} outputs; expected {}", output_count, describe_range(1, max_outputs));
  for (size_t i = 0; i < (max_inputs == OpEntry::many ? inputs.size() : min_inputs); ++i) input(i);
}

void NodeBuilder::require_no_attributes() const {
  if (!attributes.empty()) {
    fail("the attribute '{}' is unknown for this operator at opset {}", attributes.first_name(),
         source.opset);
  }
}

Values NodeBuilder::emit(std::string_view domain) {
  const OpEntry& entry = entry_of(domain, op_type);
  auto spelled = keep(attributes);
  // Parsing comes first: a form that is not supported often has more outputs too.
  OpPtr op = entry.parse(attributes);
  require_no_attributes();
  while (inputs.size() > entry.min_inputs && inputs.back() == nullptr) inputs.pop_back();
  require_arity(entry.min_inputs, entry.max_inputs, entry.max_outputs);
  Values outputs = add_node(std::move(op), inputs, output_count);
  if (domain == onnx_domain && !outputs.empty()) record(*outputs[0]->producer, op_type, std::move(spelled));
  return outputs;
}

Value* NodeBuilder::add(std::string_view part_type, Values part_inputs, Attributes part_attributes) const {
  auto spelled = keep(part_attributes);
  Value* const output = add(entry_of(onnx_domain, part_type).parse(part_attributes), std::move(part_inputs));
  record(*output->producer, part_type, std::move(spelled));
  return output;
}

Value* NodeBuilder::add(OpPtr op, Values part_inputs) const {
  return add_node(std::move(op), std::move(part_inputs), 1)[0];
}

Values NodeBuilder::add_node(OpPtr op, Values node_inputs, size_t count) const {
  const auto is_text = [](const Value* input) {
    return input != nullptr && input->fact.type == DataType::string;
  };
  if (op->is_foldable() && std::ranges::any_of(node_inputs, is_text)) op = on_strings(std::move(op));
  Node* const node = graph.add_node(std::move(op), std::move(node_inputs), count, source.name);
  if (node->op->name() != source.op_type) node->origins.emplace_back(source.name, source.op_type);
  return node->outputs;
}

Value* NodeBuilder::integers(const std::vector<int64_t>& values) const {
  return graph.add_constant(list_tensor(values));
}

Value* NodeBuilder::reals(const std::vector<float>& values) const {
  return graph.add_constant(list_tensor(values));
}

Value* NodeBuilder::scalar(float value, DataType type) const {
  Value* const constant = graph.add_constant(scalar_tensor(value));
  return type == DataType::float32 ? constant : add(std::make_shared<Cast>(type), {constant});
}

}  // namespace plait::onnx
