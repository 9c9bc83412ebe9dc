// Adds a node of any opset to the graph, as operators of the newest.
#pragma once

#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

/// Whether plait implements the node's operator at its opset. Its attributes or types may still be refused.
bool is_supported(const NodeProto& node);

/// Builds a supported node. Returns a new, nameless value for each of the builder's outputs.
Values lower(NodeBuilder& node);

}  // namespace plait::onnx
