// The key-value caches that a State keeps outside the graph. A run that has them feeds pasts of no tokens,
// and leaves the presents out; each CachedAttention then appends to its part of these, and attends to that.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/cache_arguments.hpp"

namespace plait {

struct Node;

/// A sample's memory is a row of blocks, so it fills from its start. A block holds `CacheLayout::block`
/// tokens of every head of every node, behind room for the sums of one token's queries.
struct CachePlan {
  std::unordered_map<const Node*, int64_t> offsets;  ///< of each node's first head within a block, in floats
  int64_t block_floats = 0;
  bool is_narrow = false;
  std::vector<bool> is_present;  ///< by output of the graph
};

struct SampleCache {
  float* blocks = nullptr;
  int64_t capacity = 0;  ///< in tokens
};

struct KeptCaches {
  const CachePlan* plan = nullptr;
  std::span<const SampleCache> samples;
};

}  // namespace plait
