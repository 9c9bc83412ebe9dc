// A language model's table of embeddings is often its output layer's matrix too, and the largest of its
// weights. It is held once, packed for the product, and the look-up reads it there.
#pragma once

#include "graph/graph.hpp"

namespace plait::cpu {

/// Where an exporter has stored such a table a second time, transposed, the product takes the table instead.
/// Runs after fusion.
void tie_weights(Graph& graph);

}  // namespace plait::cpu
