// The CPU backend's kernels on block-quantised weights.
#pragma once

#include "backends/cpu/context.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait::cpu {

/// Lets a GatherBlocks read the very constant of a product that has the same weights in another shape, so
/// that they are packed and held once.
void tie_block_tables(Graph& graph);

PackedMatrix pack_block_matrix(const Context& context, const MatMulBlocks& size, const Value& words,
                               const Value& scales, const Value* zeros);

/// For a Fused product by such weights, and for a look-up in its weights. Null for any other node.
KernelPtr compile_blocks(const Node& node, const Context& context);

}  // namespace plait::cpu
