// Operators that are formulas of other operators. Spelling them out at load is less code than a kernel, and
// takes them to the tuned kernels of every device.
#pragma once

#include <span>

#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

struct Composite {
  std::string_view op_type;
  Values (*build)(NodeBuilder& node);
};

/// The last two hold the operators of the domain com.microsoft.
extern const std::span<const Composite> general_composites, transformer_composites, microsoft_composites,
    quantized_composites;

/// Null if the node's operator is none of them.
const Composite* find_composite(const NodeProto& node);

/// Dropout whose third input may be true.
Values training_dropout(NodeBuilder& node, std::optional<int64_t> seed);

}  // namespace plait::onnx
