// Builds the nodes of one graph of the file, the model's own or a body, and keeps what its names stand for.
#pragma once

#include "base/function_ref.hpp"
#include "onnx/format/decoder.hpp"
#include "onnx/import/definitions.hpp"
#include "onnx/import/missing.hpp"

namespace plait::onnx {

/// What all the scopes of a model share.
struct Reading {
  const ImportOptions& options;
  Decoder& decoder;
  Missing missing;
  std::optional<uint64_t> seed = options.seed;  ///< advanced for each node that takes one
};

/// An initializer of 2 or 4 bits reaches its readers as bytes. This gives it the type that it has in the
/// file. Any other value, and null, stay as they are.
Value* in_own_type(Graph& graph, Value* value);

/// Whatever is not supported is noted and left out, and so is all that depends on it.
class Scope {
 public:
  /// Throws Invalid if a name is defined twice.
  Scope(const GraphProto& source, Graph& graph, Reading& reading)
      : definitions(source), source_(source), graph_(graph), reading_(reading) {}

  /// Gives an input or an initializer the value that `add` makes.
  void define(std::string_view kind, std::string_view name, FunctionRef<Value*()> add);
  /// Adds the initializers that are needed, and then these nodes.
  void add_nodes(const std::vector<const NodeProto*>& order);

  Definitions definitions;

 private:
  void add_initializers();
  void add_node(const NodeProto& node);
  /// For a node that is left out.
  void note_missing_operators(const NodeProto& node);

  const GraphProto& source_;
  Graph& graph_;
  Reading& reading_;
};

}  // namespace plait::onnx
