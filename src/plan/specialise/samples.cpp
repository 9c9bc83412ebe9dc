#include "plan/specialise/samples.hpp"

#include <algorithm>

#include "graph/analysis.hpp"

namespace plait {
namespace {

/// Each input that the part computes or is given must line up along the first axis. A constant cannot be
/// sliced, so every sample must share it.
bool is_per_sample(const Node* node) {
  const auto axes = aligned_axes(*node, 0);
  for (size_t i = 0; axes && i < node->inputs.size(); ++i) {
    const bool has_samples = node->inputs[i] != nullptr && !node->inputs[i]->is_constant();
    if ((*axes)[i] != (has_samples ? std::optional<size_t>(0) : std::nullopt)) return false;
  }
  return axes.has_value();
}

}  // namespace

bool keeps_samples_apart(const Part& part) {
  return part.inputs.size() == 1 && part.inputs[0]->fact.rank() > 0 &&
         !part.inputs[0]->fact.shape[0].is_constant() &&
         std::ranges::none_of(part.outputs, &Value::is_constant) &&
         std::ranges::all_of(part.nodes, is_per_sample);
}

}  // namespace plait
