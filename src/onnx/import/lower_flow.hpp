// The operators whose attributes are graphs or types.
#pragma once

#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

/// Appends to the inputs of each node that has bodies, at any depth, the names that those read from outside.
void find_captures(std::vector<NodeProto>& nodes);

/// True for an attribute that the functions below read from the file themselves.
bool is_structural(const NodeProto& node, const AttributeProto& attribute);

/// These return no values if a body lacks something, which is then noted as missing.
Values lower_if(NodeBuilder& node);
Values lower_loop(NodeBuilder& node);
Values lower_scan(NodeBuilder& node);
Values lower_sequence_map(NodeBuilder& node);
Values lower_flex_attention(NodeBuilder& node);

Values lower_optional(NodeBuilder& node);
Values lower_identity(NodeBuilder& node);

}  // namespace plait::onnx
