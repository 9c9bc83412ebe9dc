// What the CPU backend's kernels are compiled with, and the function that compiles each family.
#pragma once

#include "backends/common/views.hpp"
#include "backends/cpu/weight_pool.hpp"
#include "kernels/machine.hpp"

namespace plait::cpu {

struct Context {
  kernels::Machine machine;
  WeightPool& weights;
};

// Each gives null for a node that is not of its family. These see nodes of any type.
KernelPtr compile_arg_extreme(const Node& node, const Context& context);
KernelPtr compile_cumulative(const Node& node, const Context& context);
KernelPtr compile_einsum(const Node& node, const Context& context);
KernelPtr compile_elementwise(const Node& node, const Context& context);
KernelPtr compile_forest(const Node& node, const Context& context);
KernelPtr compile_gather_scatter(const Node& node, const Context& context);
KernelPtr compile_matmul(const Node& node, const Context& context);
KernelPtr compile_rearrangement(const Node& node, const Context& context);
KernelPtr compile_reduction(const Node& node, const Context& context);
KernelPtr compile_top_k(const Node& node, const Context& context);

// These see only float32 nodes.
KernelPtr compile_computed_conv(const Node& node, const Context& context);
KernelPtr compile_fourier(const Node& node, const Context& context);
KernelPtr compile_plane_windows(const Node& node, const Context& context);
KernelPtr compile_sampling(const Node& node, const Context& context);
KernelPtr compile_resize(const Node& node, const Context& context);
KernelPtr compile_conv(const Node& node, const Context& context);
KernelPtr compile_dense(const Node& node, const Context& context);
KernelPtr compile_cached_attention(const Node& node, const Context& context);
KernelPtr compile_kept_attention(const Node& node, const Context& context);
KernelPtr compile_attention(const Node& node, const Context& context);
KernelPtr compile_rotary(const Node& node, const Context& context);
KernelPtr compile_pool(const Node& node, const Context& context);
KernelPtr compile_normalization(const Node& node, const Context& context);
KernelPtr compile_recurrent(const Node& node, const Context& context);
KernelPtr compile_conv_transpose(const Node& node, const Context& context);
KernelPtr compile_lookup(const Node& node, const Context& context);

}  // namespace plait::cpu
