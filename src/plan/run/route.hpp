// The segments and dynamic nodes through which a run reaches some of a graph's outputs. All the routes of a
// program share its kernels, so a further one packs no weights.
#pragma once

#include "plan/run/interpreter.hpp"

namespace plait {

/// A graph that has been cut and compiled.
struct CompiledGraph {
  const Graph& graph;
  std::vector<Subgraph> parts;
  bool is_one_segment = false;                   ///< the only part has the graph's own inputs and outputs
  std::vector<std::unique_ptr<Kernel>> kernels;  ///< by the id of the node's first output
  Copier copier;
  StartedDevice* device = nullptr;
};

class Route {
 public:
  /// `wanted` holds positions among the graph's outputs, in rising order.
  Route(const CompiledGraph& compiled, std::vector<size_t> wanted);

  /// As Program::run. `outputs` has a place for each of the graph's, of which it fills the wanted ones.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;

  /// One of these is null.
  const Segment* only_segment() const { return segment_.get(); }
  const Interpreter* interpreter() const { return interpreter_.get(); }

 private:
  void fill(std::span<const Tensor> inputs, std::span<Tensor> wanted, RunContext& context) const;

  std::vector<size_t> wanted_;
  std::unique_ptr<Segment> segment_;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace plait
