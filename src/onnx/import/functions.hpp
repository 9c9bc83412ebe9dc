// Replaces calls to a model's own functions by their bodies.
#pragma once

#include <deque>

#include "onnx/format/proto.hpp"

namespace plait::onnx {

/// Far above the largest language models, which stay below 100,000. It holds before and after inlining.
inline constexpr size_t max_nodes = 1'000'000;

/// Rewrites `nodes` in place. They refer to the names that are returned, which must outlive them. Throws
/// Invalid for a recursive function or a wrong call, and LimitError if the result would be too large.
[[nodiscard]] std::deque<std::string> inline_functions(std::vector<NodeProto>& nodes,
                                                       const std::vector<FunctionProto>& functions);

}  // namespace plait::onnx
