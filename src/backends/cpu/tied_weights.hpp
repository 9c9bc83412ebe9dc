// A language model's table of embeddings is often its output layer's matrix too, and the largest of its
// weights. It is held once, packed for the product, and the look-up reads it there.
#pragma once

#include "backends/cpu/context.hpp"
#include "graph/graph.hpp"

namespace plait::cpu {

/// Where an exporter has stored such a table a second time, transposed, the product takes the table instead.
/// Runs after fusion.
void tie_weights(Graph& graph);

/// Whether a Gather looks up rows of this matrix, and a product multiplies by its transpose.
bool is_tied(const Value& table, WeightPool& pool);

/// For a node whose second input picks columns of the matrix, which has been packed from all the others.
KernelPtr make_lookup_kernel(const kernels::SimdTarget& simd, PackedMatrix packed);

}  // namespace plait::cpu
