// ai.onnx.preview's FlexAttention, whose scores and probabilities pass through bodies of the file's own.
#pragma once

#include "base/function_ref.hpp"
#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

/// `modify` applies the body of that attribute. If it gives null, this gives no values.
Values flex_attention(NodeBuilder& node, FunctionRef<Value*(std::string_view attribute, Value* x)> modify);

}  // namespace plait::onnx
