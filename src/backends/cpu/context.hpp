// What the CPU backend's kernels are compiled with, and the function that compiles each family.
#pragma once

#include <memory>

#include "backends/cpu/weight_pool.hpp"
#include "device/backend.hpp"
#include "kernels/machine.hpp"

namespace plait::cpu {

struct Context {
  kernels::Machine machine;
  WeightPool& weights;
};

using KernelPtr = std::unique_ptr<Kernel>;

/// A kernel with no state but what `lower(lowering)` has captured.
template <class Lower>
KernelPtr make_kernel(Lower lower) {
  struct Simple final : Kernel {
    explicit Simple(Lower function) : function(std::move(function)) {}
    bool lower(Lowering& lowering) const override { return function(lowering); }
    Lower function;
  };
  return std::make_unique<Simple>(std::move(lower));
}

// Each gives null for a node that is not of its family. Views and Pad take any type; the others see only
// float32 nodes.
KernelPtr compile_view(const Node& node);
KernelPtr compile_pad(const Node& node);
KernelPtr compile_resize(const Node& node, const Context& context);
KernelPtr compile_conv(const Node& node, const Context& context);
KernelPtr compile_matmul(const Node& node, const Context& context);
KernelPtr compile_elementwise(const Node& node, const Context& context);
KernelPtr compile_pool(const Node& node, const Context& context);
KernelPtr compile_normalization(const Node& node, const Context& context);

}  // namespace plait::cpu
