// The operators of ONNX's default domain that plait implements, each in the form of the newest opset.
#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "graph/op.hpp"
#include "ops/support/attributes.hpp"

namespace plait {

struct OpEntry {
  static constexpr size_t many = std::numeric_limits<size_t>::max();

  std::string_view name;
  /// Takes the attributes that it knows. Throws Invalid or UnsupportedError.
  OpPtr (*parse)(Attributes& attributes);
  size_t min_inputs = 1;  ///< these may not be omitted; nor may any, if `max_inputs` is `many`
  size_t max_inputs = 1;
  size_t max_outputs = 1;
};

/// Null if plait does not implement it.
const OpEntry* find_op(std::string_view name);

/// Every entry, sorted by name.
std::vector<const OpEntry*> all_ops();

}  // namespace plait
