#include "onnx/import/scope.hpp"

#include "onnx/import/lower.hpp"
#include "onnx/import/lower_custom.hpp"
#include "onnx/import/overrides.hpp"
#include "ops/math/cast.hpp"

namespace plait::onnx {
namespace {

/// Trailing omitted outputs do not count, except where their number means something.
size_t count_outputs(const NodeProto& node) {
  size_t count = node.outputs.size();
  while (node.op_type != "Split" && node.outputs[count - 1].empty()) --count;
  return count;
}

/// The graph labels the errors of an operator's rules; those of parsing and lowering have no label.
std::string_view without_label(const Error& error, const NodeProto& node) {
  const std::string_view message = error.what();
  const std::string start = fmt::format("node '{}' (", node.name);
  const size_t end = message.starts_with(start) ? message.find("): ", start.size()) : std::string_view::npos;
  return end == std::string_view::npos ? message : message.substr(end + 3);
}

/// These give the same results for integers of 2 or 4 bits as for bytes of the same values.
bool takes_packed_integers(const NodeProto& node) {
  return node.op_type == "DequantizeLinear" || node.op_type == "GatherBlockQuantized" ||
         node.op_type == "Cast";
}

Value* add_cast(Graph& graph, Value* value, DataType type) {
  Value* const result = graph.add_node(std::make_shared<Cast>(type), {value}, 1, value->name)->output();
  result->name = value->name;
  return result;
}

/// Packed weights stay so if their reader takes them, and their zero points then become bytes too.
void settle_packed_integers(Graph& graph, std::span<Value*> inputs, bool may_stay_packed) {
  const bool stay_packed = may_stay_packed && !inputs.empty() && unpacking_of(inputs[0]) != nullptr;
  for (Value*& input : inputs) {
    if (!stay_packed) {
      input = in_own_type(graph, input);
    } else if (input != nullptr && input->fact.type == unpacking_of(inputs[0])->type) {
      input = add_cast(graph, input, inputs[0]->fact.type);
    }
  }
}

}  // namespace

Value* in_own_type(Graph& graph, Value* value) {
  const UnpackIntegers* unpack = unpacking_of(value);
  return unpack != nullptr ? add_cast(graph, value, unpack->type) : value;
}

void Scope::define(std::string_view kind, std::string_view name, FunctionRef<Value*()> add) {
  try {
    definitions.find(name)->value = add();
  } catch (const UnsupportedError& error) {
    reading_.missing.add(error.what(), fmt::format("{} '{}'", kind, name));
  } catch (const Error&) {
    rethrow_with_context(fmt::format("{} '{}'", kind, name), Blame::model);
  }
}

void Scope::add_nodes(const std::vector<const NodeProto*>& order) {
  add_initializers();
  for (const NodeProto* node : order) add_node(*node);
}

void Scope::add_initializers() {
  Decoder& decoder = reading_.decoder;
  for (const InitializerProto& initializer : source_.initializers) {
    const Definition* const definition = definitions.find(initializer.name);
    if (definition == nullptr || !definition->needed || definition->initializer == nullptr) continue;
    define("initializer", initializer.name, [&] {
      if (definition->replacement != nullptr)
        return graph_.add_constant(replacement_for(initializer, *definition->replacement),
                                   std::string(initializer.name));
      if (const auto packed =
              initializer.sparse ? std::nullopt : decoder.packed_integers(initializer.message)) {
        const std::string name(initializer.name);
        return graph_
            .add_node(std::make_shared<UnpackIntegers>(packed->unpack),
                      {graph_.add_constant(packed->bytes, name)}, 1, name)
            ->output();
      }
      Tensor tensor = initializer.sparse ? decoder.sparse_tensor(initializer.message)
                                         : decoder.tensor(initializer.message);
      return graph_.add_constant(std::move(tensor), std::string(initializer.name));
    });
  }
}

void Scope::note_missing_operators(const NodeProto& node) {
  if (!is_supported(node) && !find_custom_op(reading_.options.operators, node.domain, node.op_type))
    reading_.missing.add_node(node);
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const NodeProto& inner : attribute.graph->nodes) note_missing_operators(inner);
  }
}

void Scope::add_node(const NodeProto& node) {
  if (node.op_type.empty()) fail("node '{}' names no operator", node.name);
  if (node.domain.empty() && node.opset < 1)
    fail("{}: the model imports no opset of the domain ai.onnx", node.label());
  const auto custom = find_custom_op(reading_.options.operators, node.domain, node.op_type);
  if (!custom && !is_supported(node)) return note_missing_operators(node);
  Values inputs;
  for (const std::string_view name : node.inputs) {
    inputs.push_back(name.empty() ? nullptr : definitions.find(name)->value);
    if (!name.empty() && inputs.back() == nullptr) return note_missing_operators(node);
  }
  try {
    settle_packed_integers(graph_, std::span(inputs).first(inputs.size() - node.captured),
                           !custom && takes_packed_integers(node));
    NodeBuilder builder{graph_,
                        node,
                        node.op_type,
                        std::move(inputs),
                        reading_.decoder.attributes(node),
                        count_outputs(node),
                        &reading_};
    if (reading_.seed && !custom) give_seed(node, builder.attributes, *reading_.seed);
    const Values outputs = custom ? lower_custom(builder, custom) : lower(builder);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      outputs[i]->name = node.outputs[i];
      definitions.find(node.outputs[i])->value = outputs[i];
    }
  } catch (const UnsupportedError& error) {
    reading_.missing.add_node(node, without_label(error, node));
  } catch (const Error& error) {
    if (without_label(error, node) != error.what()) throw;
    rethrow_with_context(node.label(), Blame::model);
  }
}

}  // namespace plait::onnx
