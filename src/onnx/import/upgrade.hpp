// All that plait knows of how operators changed between opsets.
#pragma once

#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

/// The opset of onnx 1.24. To learn a later one, compare each operator's definition with its previous one.
inline constexpr int64_t newest_opset = 29;

/// Before this opset the operator had a form that `upgrade` cannot convert.
int64_t oldest_opset(std::string_view op_type);

/// The successor of a deprecated operator; of any other, its own name.
std::string_view newest_name(std::string_view op_type);

/// Brings the node to the newest opset's form and adds it to the graph.
Values upgrade(NodeBuilder& node);

}  // namespace plait::onnx
