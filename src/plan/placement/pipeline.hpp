// A graph shared out among devices: a stage for each partition, which the engine runs as soon as its inputs
// are there. It serves any number of threads at once.
#pragma once

#include <deque>
#include <map>
#include <plait/model.hpp>

#include "plan/run/stage.hpp"

namespace plait {

class Pipeline {
 public:
  /// All on the CPU. `graph` has been through `cpu->rewrite`.
  Pipeline(Graph graph, const Backend* cpu);
  /// `devices` are in order of preference, and none has rewritten the graph. Throws DeviceError if a node
  /// would fall back and may not.
  Pipeline(Graph graph, std::span<const Backend* const> devices, const FallBack& fall_back);

  /// As Program::run.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunSettings& settings) const;

  /// The program of a model that one plan covers, on the CPU or on a device that holds tensors; or else null.
  const Program* single_plan() const;

  /// Each stands after those that it depends on. The first wires are the graph's inputs.
  const std::deque<Stage>& stages() const { return stages_; }
  const std::vector<size_t>& output_wires() const { return output_wires_; }

  /// Why no device took the file's nodes that this one stands for; empty if one did.
  std::string reason(const Stage& stage, const Node& node) const;
  /// Where each node of the model's file runs.
  std::vector<Placement> placement() const;
  /// Sums up what fell back at load; empty if nothing did, or the user allowed it.
  const std::string& warning() const { return warning_; }

 private:
  using Origin = std::pair<std::string, std::string>;  // a node of the file, and its operator

  std::string reason(const Stage& stage, const Origin& origin) const;
  void run_on_engine(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                     const RunSettings& settings) const;

  std::deque<Stage> stages_;
  std::vector<size_t> output_wires_;
  size_t wire_count_ = 0;
  bool is_direct_ = true;  // there is one stage, with the graph's own inputs and outputs
  std::map<Origin, std::string> reasons_;
  std::string warning_;
};

}  // namespace plait
