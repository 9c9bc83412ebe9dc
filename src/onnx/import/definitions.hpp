// Where each name of a graph comes from, and the order in which to build the nodes that the outputs need.
#pragma once

#include <unordered_map>

#include "onnx/format/proto.hpp"

namespace plait::onnx {

/// Either a node's output, or an input, an initializer or both.
struct Definition {
  const NodeProto* node = nullptr;
  const ValueInfoProto* input = nullptr;
  const InitializerProto* initializer = nullptr;
  const Tensor* replacement = nullptr;  ///< the caller's, for the initializer
  bool needed = false;                  ///< set by `schedule`
  Value* value = nullptr;               ///< for whoever builds the graph
};

class Definitions {
 public:
  /// Throws Invalid if a name is defined twice.
  explicit Definitions(const GraphProto& graph);

  /// Makes a name from an outer scope stand for `value`, unless the graph has its own.
  void inherit(std::string_view name, Value* value) { by_name_.emplace(name, Definition{.value = value}); }

  /// Null if nothing has this name.
  Definition* find(std::string_view name);

  /// The nodes that these defined names depend on, each after those that it reads, and otherwise in the
  /// file's order. Throws Invalid for an undefined name or a cycle among them.
  std::vector<const NodeProto*> schedule(const Names& outputs);

 private:
  size_t index_of(const NodeProto* node) const { return node - nodes_.data(); }
  std::vector<bool> mark_needed(const Names& outputs);

  const std::vector<NodeProto>& nodes_;
  std::unordered_map<std::string_view, Definition> by_name_;
};

}  // namespace plait::onnx
