// The rewrites that suit every device: folding constants, simplifying, and recognising spelled-out operators.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// What becomes of a constant matrix of float16 or bfloat16 by which only products multiply.
enum class NarrowMatrices {
  widen,
  keep,  ///< behind its Cast, for a backend that packs it as it is
};

/// The graph's inputs and outputs keep their number, order and values, up to rounding.
void optimize(Graph& graph, NarrowMatrices matrices = NarrowMatrices::widen);

/// The least that tuned kernels need: folds constants, and computes half precision in float32.
void fold_and_widen(Graph& graph);

}  // namespace plait
