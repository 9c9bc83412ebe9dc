// The GPU backend, and the function that compiles each family of its kernels.
#pragma once

#include "backends/gpu/routine.hpp"

namespace plait::gpu {

std::unique_ptr<Backend> make_backend(const Context& context);

/// Why the backend does not take a node, before its rewrite; empty if it does. What it takes, it can run at
/// any size.
std::string objection_to(const Node& node);

// Each gives null for a node that is not of its family, and builds every program that its kernel may need.
KernelPtr compile_movement(const Node& node, const Context& context);
KernelPtr compile_window(const Node& node, const Context& context);
KernelPtr compile_matmul(const Node& node, const Context& context);
KernelPtr compile_attention(const Node& node, const Context& context);
KernelPtr compile_cached_attention(const Node& node, const Context& context);
KernelPtr compile_elementwise(const Node& node, const Context& context);
KernelPtr compile_rotary(const Node& node, const Context& context);
KernelPtr compile_rows(const Node& node, const Context& context);

Copier make_copier(const Context& context);

}  // namespace plait::gpu
