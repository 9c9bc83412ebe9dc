// How much memory and time one model may take by folding. A few nodes can describe any amount of either, and
// a load has neither a timeout nor a memory limit; what is too much is left to the runs, which have both.
#pragma once

#include "graph/graph.hpp"

namespace plait::passes {

/// Weights may widen from 8 to 32 bits.
inline constexpr int64_t max_widening = 4;

/// While it lives, all folding on this thread draws on it, in every pass and every body. One that is made
/// inside another has no effect.
class FoldingAllowance {
 public:
  explicit FoldingAllowance(const Graph& graph);
  ~FoldingAllowance();
  FoldingAllowance(const FoldingAllowance&) = delete;
  FoldingAllowance& operator=(const FoldingAllowance&) = delete;

  /// The outermost, of which there must be one.
  static FoldingAllowance& current();

  int64_t bytes = 0;     ///< by which the constants may still grow
  int64_t elements = 0;  ///< that kernels may still read and write
};

}  // namespace plait::passes
