// Splits a decoder's nodes into a prologue, which follows from the length of its caches, and a trunk, which
// need not know that length.
#pragma once

#include "plan/kept/joined_caches.hpp"

namespace plait {

/// A node may be in both parts, or in neither. The split decides only speed: whatever the trunk takes from
/// the prologue is in its signature.
struct LengthSplit {
  /// None if the trunk reads a cache, or if an attention's mask needs one or a node that needs a plan. `mask`
  /// is the input that grows with the caches, if there is one.
  static std::optional<LengthSplit> make(const Schedule& whole, const JoinedCaches& caches,
                                         std::optional<size_t> mask);

  std::vector<bool> in_prologue, in_trunk;  ///< by node
  /// The values that depend on the length and that the trunk reads, such as the embeddings of positions.
  std::vector<Schedule::Slot> border;
};

}  // namespace plait
