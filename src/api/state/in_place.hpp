// Whether a model's key-value caches can be kept outside its graph, where they stay in place from run to run.
#pragma once

#include "api/state/carry.hpp"
#include "backends/common/kept_caches.hpp"

namespace plait::detail {

/// There is one if each pair is the cache of a CachedAttention on its tuned kernel, and if nothing but the
/// lengths of those caches depends on more of the mask than each row's sum. A run may then feed empty pasts,
/// and a mask as wide as its new tokens, so one plan serves every token.
std::optional<CachePlan> plan_caches(const Executable& model, std::span<const CarriedPair> pairs);

/// The same for a graph that extends its caches with Concat, with the pairs that their names give; or null.
/// `cpu` has compiled the model.
std::shared_ptr<const KeptProgram> keep_joined_caches(const Executable& model, const Backend& cpu);

}  // namespace plait::detail
