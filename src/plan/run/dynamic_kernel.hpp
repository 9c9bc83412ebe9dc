// A dynamic operator made ready to run. For control flow, each body becomes a program of its own, optimised
// for what is known about its inputs.
#pragma once

#include <string>

#include "plan/run/program.hpp"

namespace plait {

class DynamicKernel final : public Kernel {
 public:
  struct Body {
    std::unique_ptr<const Program> program;  ///< null if its shapes are invalid
    std::string fault;                       ///< why, for a run that reaches it
  };

  /// Takes the bodies from the node, which must outlive it.
  DynamicKernel(Node& node, const Backend* backend, ConstantCopies& copies);

  /// No plan holds it.
  bool lower(Lowering& /*lowering*/) const override { return false; }
  /// Captured constants have become the bodies' own.
  bool has_packed(size_t input) const override { return input < moved_in_.size() && moved_in_[input]; }

  /// Throws InputError, naming the node.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;

  const Node& node() const { return node_; }
  const std::vector<Body>& bodies() const { return bodies_; }

 private:
  const Node& node_;
  std::vector<Body> bodies_;
  std::vector<bool> moved_in_;  // by input
};

}  // namespace plait
