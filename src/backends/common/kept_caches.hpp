// The key-value caches that a State keeps outside the graph. A run that has them feeds pasts of no tokens,
// and leaves the presents out; each CachedAttention or KeptAttention then appends to its part of these, and
// attends to that.
#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kernels/cache_arguments.hpp"
#include "tensor/reused_memory.hpp"
#include "tensor/view.hpp"

namespace plait {

class StartedDevice;
struct Node;

/// A sample's memory is a row of blocks, so it fills from its start. A block holds `CacheLayout::block`
/// tokens of every head of every node, behind room for the sums of one token's queries.
struct CachePlan {
  std::unordered_map<const Node*, int64_t> offsets;  ///< of each node's first head within a block, in floats
  int64_t block_floats = 0;
  bool is_narrow = false;        ///< on the CPU
  std::vector<bool> is_present;  ///< by output of the graph

  // Off the CPU a head's block is just its keys and values, and there is no room for sums.
  StartedDevice* device = nullptr;
  DataType device_type = DataType::float32;       ///< the file's own
  std::unordered_set<const Node*> present_casts;  ///< which a run leaves out
};

struct SampleCache {
  void* blocks = nullptr;  ///< off the CPU, a handle
  int64_t capacity = 0;    ///< in tokens
};

/// One sample in a run of KeptAttentions.
struct KeptSample {
  float* rows = nullptr;                       ///< see CachePart
  int64_t capacity = 0, past = 0, length = 0;  ///< in tokens; the last two are before and after the run
  std::span<const TensorView> tensors;         ///< those that were computed for its length, such as masks
  int64_t index = 0;                           ///< among the samples of those
};

struct KeptCaches {
  // For CachedAttention.
  const CachePlan* plan = nullptr;
  std::span<const SampleCache> samples;

  // For KeptAttention, whose scratch memory grows with the cache and so is not the plan's.
  std::span<const KeptSample> in_rows;
  ReusedMemory* scratch = nullptr;
};

}  // namespace plait
