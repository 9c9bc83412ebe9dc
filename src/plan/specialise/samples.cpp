#include "plan/specialise/samples.hpp"

#include <algorithm>

#include "graph/analysis.hpp"

namespace plait {

bool keeps_samples_apart(const Subgraph& part) {
  if (part.inputs.size() != 1) return false;
  const Value* const batch = part.inputs[0];
  if (batch->fact.rank() == 0 || batch->fact.shape[0].is_constant()) return false;
  // Any other value is a constant, even if a kernel has packed it and its elements are gone.
  const auto has_samples = [&](const Value* value) {
    return value != nullptr && (value == batch || value->producer != nullptr);
  };
  // A constant cannot be sliced, so every sample must share it. All else must line up along its first axis.
  const auto is_per_sample = [&](const Node* node) {
    const auto axes = aligned_axes(*node, 0);
    for (size_t i = 0; axes && i < node->inputs.size(); ++i) {
      if ((*axes)[i] != (has_samples(node->inputs[i]) ? std::optional<size_t>(0) : std::nullopt))
        return false;
    }
    return axes.has_value();
  };
  return std::ranges::all_of(part.outputs, has_samples) && std::ranges::all_of(part.nodes, is_per_sample);
}

}  // namespace plait
