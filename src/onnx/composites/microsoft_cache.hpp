// The key-value cache of com.microsoft's Attention and MultiHeadAttention.
#pragma once

#include "onnx/composites/formula_builder.hpp"

namespace plait::onnx {

struct KeyCache {
  struct Appended {
    Value* seen;     ///< what the queries attend to
    Value* present;  ///< the cache for the next step
  };

  /// Both are [batch, heads, steps, size], and `past` may be null.
  Appended append(const FormulaBuilder& make, Value* past, Value* fresh) const;

  /// If it is not null, the cache has a fixed capacity, of which this many steps are filled.
  Value* length = nullptr;
  /// Optional with a length. [batch / beams, beams, capacity]: the beam whose cache holds each past step.
  Value* beams = nullptr;
};

}  // namespace plait::onnx
