// The operators that have rules and a kernel of their own, by domain and name, each in the form of the newest
// opset. Those that are formulas of others are in onnx/composites/.
#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "graph/op.hpp"
#include "ops/support/attributes.hpp"

namespace plait {

/// The default domain, which a file may also call "ai.onnx".
inline constexpr std::string_view onnx_domain;
inline constexpr std::string_view microsoft_domain = "com.microsoft";
inline constexpr std::string_view ml_domain = "ai.onnx.ml";
inline constexpr std::string_view preview_domain = "ai.onnx.preview";

struct OpEntry {
  static constexpr size_t many = std::numeric_limits<size_t>::max();

  std::string_view name;
  /// Takes the attributes that it knows. Throws Invalid or UnsupportedError.
  OpPtr (*parse)(Attributes& attributes);
  size_t min_inputs = 1;  ///< so many are required; if `max_inputs` is `many`, none may be omitted
  size_t max_inputs = 1;
  size_t max_outputs = 1;
};

/// Null if plait does not implement it.
const OpEntry* find_op(std::string_view domain, std::string_view name);

/// Every entry of the domain, sorted by name.
std::vector<const OpEntry*> all_ops(std::string_view domain);

}  // namespace plait
