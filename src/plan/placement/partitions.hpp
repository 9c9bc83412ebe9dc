// Groups the nodes that each device has taken into the largest partitions that make no cycle.
#pragma once

#include <vector>

#include "plan/placement/claims.hpp"
#include "plan/specialise/segmentation.hpp"

namespace plait {

struct Partition {
  const Backend* backend = nullptr;  ///< null for the CPU
  /// With the shape arithmetic that its nodes need. A value that the graph gives out several times stands
  /// among the outputs as often.
  Subgraph part;
};

/// Each stands after those whose outputs it takes. Together they give each of the graph's outputs.
std::vector<Partition> find_partitions(const Graph& graph, const Assignments& assignments);

}  // namespace plait
