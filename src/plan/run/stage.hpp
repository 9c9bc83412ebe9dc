// One device's partition of a model, with its way back to the CPU if the device refuses a run's shapes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/leaf_mutex.hpp"
#include "plan/run/program.hpp"

namespace plait {

/// What becomes of work that no device takes.
struct FallBack {
  enum class Policy {
    warn,
    allow,   ///< the user listed the CPU
    forbid,  ///< `strict`
  };

  Policy policy = Policy::warn;
  /// Gives null for the reference kernels. It is called for as long as the model lives, from any thread.
  std::function<std::unique_ptr<Backend>()> make_cpu;
};

class Stage {
 public:
  /// `graph` has been through `backend->rewrite`.
  Stage(Graph graph, const Backend* backend);
  /// Keeps the partition as it was before that, for the CPU.
  void keep_for_refusals(std::optional<Graph> graph, const FallBack& fall_back);

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunSettings& settings) const;

  const Program& program() const { return program_; }
  const std::string& device() const { return device_; }
  /// Why the device refused the latest run; empty if it did not.
  std::string refusal() const;

  /// Its inputs and outputs among the tensors that pass between stages.
  std::vector<size_t> input_wires, output_wires;

 private:
  std::shared_ptr<const Program> fall_back(const Refused& refused) const;

  std::string device_;
  Program program_;
  std::optional<Graph> spare_graph_;
  FallBack fall_back_;

  mutable LeafMutex mutex_;  // guards what follows
  mutable std::shared_ptr<const Program> spare_;
  mutable std::string refusal_;
};

}  // namespace plait
