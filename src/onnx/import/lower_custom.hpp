// Nodes of the operators that a program has registered.
#pragma once

#include "function/custom_ops.hpp"
#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

/// Adds the node, with all its attributes as keyword arguments.
Values lower_custom(const NodeBuilder& node, std::shared_ptr<const Registration> registration);

}  // namespace plait::onnx
