// The messages of onnx.proto, as views into the file. Tensors and attribute values stay encoded until a node
// needs them.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "onnx/import/import.hpp"

namespace plait::onnx {

using Names = std::vector<std::string_view>;

struct GraphProto;

struct AttributeProto {
  std::string_view name;
  std::string_view reference;  ///< in a function, the caller's attribute that this one stands for
  std::string_view message;
  std::shared_ptr<GraphProto> graph;  ///< if it holds one
  size_t own_bytes = 0;               ///< of the message, apart from any graph or tensor
};

struct NodeProto {
  std::string name;                            ///< made from its operator and position, if the file has none
  std::string_view op_type, domain, overload;  ///< the default domain is always ""
  Names inputs, outputs;                       ///< "" for an omitted one
  std::vector<AttributeProto> attributes;
  int64_t opset = 0;    ///< of its domain; 0 if that is not imported
  size_t captured = 0;  ///< how many of the last inputs only its bodies read: see find_captures

  /// As Node::label.
  std::string label() const { return fmt::format("node '{}' ({})", name, op_type); }
};

struct InitializerProto {
  std::string_view name, message;
  bool sparse = false;
};

struct ValueInfoProto {
  Declaration declaration;
  Names denotations;           ///< of each axis, such as "DATA_BATCH"; mostly empty
  std::string_view container;  ///< such as "a sparse tensor", if it is nothing that plait can hold
};

/// Throws UnsupportedError unless plait can hold such a value, and Invalid if it has no type.
void require_supported(const ValueInfoProto& value);

struct GraphProto {
  std::string_view name, description;
  std::vector<NodeProto> nodes;
  std::vector<InitializerProto> initializers;
  std::vector<ValueInfoProto> inputs, outputs;
};

/// The version of each imported domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view name, domain, overload;
  Names inputs, outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  bool has_graph = false;
  std::vector<FunctionProto> functions;
  Opsets opsets;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
  std::string_view producer, producer_version, domain, description;
  int64_t ir_version = 0, model_version = 0;
};

/// Throws Invalid, saying what the bytes are instead, unless they are a model with a graph.
ModelProto parse_model(std::string_view bytes);

/// An AttributeProto that holds a type.
ValueInfoProto parse_type_attribute(std::string_view message);

/// A StringStringEntryProto, as key and value.
std::pair<std::string_view, std::string_view> parse_entry(std::string_view message);

}  // namespace plait::onnx
