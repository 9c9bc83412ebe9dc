// Offers each node of a graph to the devices, in the user's order of preference.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/common/backend.hpp"

namespace plait {

struct Assignment {
  const Node* node = nullptr;
  const Backend* backend = nullptr;  ///< null for the CPU
  /// Shape arithmetic belongs to no device: each partition that needs it computes it while it specialises.
  bool on_host = false;
  bool joins_reader = false;  ///< its device took it only together with its reader
  std::string reason;         ///< why no device took it
};

/// One for each node, in the graph's order.
class Assignments : public std::vector<Assignment> {
 public:
  Assignments(const Graph& graph, std::span<const Backend* const> backends);

  size_t position(const Node& node) const { return positions_[node.output()->id]; }
  bool is_on_host(const Value* value) const {
    return value->producer != nullptr && (*this)[position(*value->producer)].on_host;
  }

 private:
  std::vector<const Node*> open_chain(const Node& first) const;
  void offer(Assignment& first, const Backend& backend);

  std::vector<size_t> positions_;  // by the id of a node's first output
};

}  // namespace plait
