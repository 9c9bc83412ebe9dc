// Dense layers that read the same rows, in one pass: the gate and the up projection of a feed-forward layer,
// or the queries, keys and values of an attention.
#pragma once

#include "backends/common/fused.hpp"
#include "backends/cpu/context.hpp"

namespace plait::cpu {

/// Its inputs are those of each member in turn, `Fused::input_count` of them. No member has a residual or an
/// input scale.
struct SiblingProducts final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override;
  bool has_reference_kernel() const override { return false; }

  std::vector<Fused> members;
  /// There are two members of one shape, and the only output is the product of their results.
  bool is_gated = false;
};

/// Runs after the other fusions, which know only single products.
void fuse_sibling_products(Graph& graph);

KernelPtr compile_sibling_products(const Node& node, const Context& context);

}  // namespace plait::cpu
