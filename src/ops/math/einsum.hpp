// Sums of products in Einstein's notation.
#pragma once

#include "graph/op.hpp"
#include "ops/support/walk.hpp"

namespace plait {

struct Einsum final : Op {
  /// One per axis. A letter stands for itself; the axes of an ellipsis count up from 0 at its right end.
  using Labels = PerAxis<uint8_t>;
  static constexpr size_t label_count = 128;

  /// The equation as it applies to inputs of given shapes.
  struct Binding {
    std::array<Labels, Walk::max_operands> inputs;
    Labels output, summed;
    std::array<Dim, label_count> sizes;
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  Binding bind(FunctionRef<Dims(size_t)> shape_of) const;

  std::vector<std::string> terms;
  std::string result;
};

}  // namespace plait
