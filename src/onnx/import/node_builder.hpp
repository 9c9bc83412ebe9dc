// One node of the file on its way into the graph, with the means to rewrite it or to spell it as several.
#pragma once

#include "graph/graph.hpp"
#include "onnx/format/proto.hpp"
#include "ops/registry.hpp"
#include "ops/support/attributes.hpp"

namespace plait::onnx {

struct Reading;
using Values = std::vector<Value*>;

/// The member functions throw Invalid, and the caller adds the node's name.
struct NodeBuilder {
  Graph& graph;
  const NodeProto& source;
  std::string_view op_type;
  Values inputs;  ///< null for an omitted one
  Attributes attributes;
  size_t output_count = 1;
  Reading* reading = nullptr;  ///< for building bodies

  /// Throws if it is omitted.
  Value* input(size_t index) const;
  Value* optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  void set_input(size_t index, Value* value);
  void require_arity(size_t min_inputs, size_t max_inputs, size_t max_outputs) const;
  /// Throws if an attribute has not been taken.
  void require_no_attributes() const;

  /// Adds the node as it now stands, which must be the newest form of the operator in that domain.
  Values emit(std::string_view domain = onnx_domain);
  /// Adds a further node that does part of this one's work.
  Value* add(std::string_view part_type, Values part_inputs, Attributes part_attributes = {}) const;
  Value* add(OpPtr op, Values part_inputs) const;
  Values add_node(OpPtr op, Values node_inputs, size_t count) const;

  Value* integers(const std::vector<int64_t>& values) const;
  Value* reals(const std::vector<float>& values) const;
  Value* scalar(float value, DataType type) const;
};

/// For a meaning that no attribute of the newest opset has: lets the caller change the operator of the node
/// that has just computed `outputs`, in a way that leaves their facts alone. Plug-ins are not offered the
/// node.
template <class T>
T& amend(const Values& outputs) {
  Node& node = *outputs[0]->producer;
  const auto op = std::make_shared<T>(*node.op->as<T>());
  node.op = op;
  node.attributes = nullptr;
  return *op;
}

}  // namespace plait::onnx
