// A node as ONNX would write it at the plug-in interface's opset.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.hpp"
#include "ops/support/attributes.hpp"

namespace plait::plugin {

/// Its attributes; its operator is Op::name. None for an operator of plait's own.
std::optional<Attributes> onnx_attributes(const Node& node);

/// If the operator slides a window, spells all of that out for these concrete inputs, so that no plug-in has
/// to implement `auto_pad`.
void resolve_window(std::string_view op, std::span<const Fact* const> inputs, Attributes& attributes);

}  // namespace plait::plugin
