// The devices that a model is loaded for, as the caller's options name them.
#pragma once

#include <memory>
#include <plait/model.hpp>
#include <vector>

#include "plan/placement/pipeline.hpp"

namespace plait::detail {

/// Serves one load, on one thread.
class Targets {
 public:
  /// Starts the devices. Throws DeviceError for one that does not exist or cannot start.
  explicit Targets(const LoadOptions& options);

  /// Applies the general rewrites, and the CPU's if it has the whole graph.
  void rewrite(Graph& graph) const;
  /// Takes a graph that has been through that.
  Pipeline compile(Graph graph) const;
  /// Null unless the CPU's tuned kernels have the whole graph.
  const Backend* cpu() const { return cpu_.get(); }

 private:
  bool optimize_, rewrite_;
  FallBack fall_back_;
  std::vector<std::shared_ptr<Backend>> devices_;  // those before the CPU, in order of preference
  std::unique_ptr<Backend> cpu_;                   // if there are none; null for the reference kernels
};

}  // namespace plait::detail
