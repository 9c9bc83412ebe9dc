#include "onnx/import/lower_custom.hpp"

#include "ops/custom.hpp"
#include "ops/support/rules.hpp"

namespace plait::onnx {
namespace {

struct ToAny {
  template <class T>
  Any operator()(const T& value) const {
    return value;
  }
  template <class T>
  Any operator()(const std::vector<T>& values) const {
    return Any::List(values.begin(), values.end());
  }
  Any operator()(const Tensor& tensor) const { return owned(tensor); }
};

}  // namespace

Values lower_custom(const NodeBuilder& node, std::shared_ptr<const Registration> registration) {
  const NodeProto& source = node.source;
  Call attributes;
  for (const auto& [name, value] : node.attributes.items())
    attributes.add(Keyword{name, std::visit(ToAny(), value)});
  // Left out, so that the function's defaults apply.
  Values inputs = node.inputs;
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  for (const Value* input : inputs) {
    if (input != nullptr && !types::any.contains(input->fact.type))
      fail<UnsupportedError>("a custom operator cannot take {}", input->fact.type);
  }
  auto op = std::make_shared<Custom>(std::move(registration), std::move(attributes), inputs,
                                     node.output_count, source.label());
  Node* const added = node.graph.add_node(std::move(op), std::move(inputs), node.output_count, source.name);
  added->origins.emplace_back(source.name, source.op_type);
  return added->outputs;
}

}  // namespace plait::onnx
