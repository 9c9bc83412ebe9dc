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

/// A file of composites defines one, and import/lower.cpp lists it.
struct CompositeTable {
  std::span<const Composite> entries;
  std::string_view domain = onnx_domain;
};

/// Dropout whose third input may be true.
Values training_dropout(NodeBuilder& node, std::optional<int64_t> seed);

}  // namespace plait::onnx
