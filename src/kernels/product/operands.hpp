// What a float32 matrix product reads and writes, whichever micro-kernel computes it.
#pragma once

#include <span>

#include "kernels/simd_target.hpp"

namespace plait::kernels {

/// What is done to each sum before it is stored, in this order.
struct Epilogue {
  const float* bias = nullptr;  ///< one per column, padded to whole vectors; or null
  ConstRows residual;
  Activation activation;
};

/// Some rows of one group's product, from its column 0.
struct Operands {
  Operands from_row(int64_t row) const {
    Operands rest = *this;
    rest.left.rows = left.rows.at(row);
    if (left.pointers != nullptr) rest.left.pointers += row;
    rest.out = out.at(row);
    rest.epilogue.residual = epilogue.residual.at(row);
    return rest;
  }

  /// Applies an activation that no micro-kernel does, to the results from this column on.
  void finish_activation(const SimdTarget& simd, Extent extent, int64_t column) const {
    if (epilogue.activation.needs_pass())
      simd.activate(epilogue.activation, extent, out.at(0, column), out.at(0, column));
  }

  Left left;
  const void* panels = nullptr;  ///< in the product's PanelForm
  Rows out;
  Epilogue epilogue;
  bool is_bottom = false;  ///< these are the last rows, after which the panels are not read again
  /// What the next rows will read. Where the panels stay in the cache, this is prefetched in their place.
  std::span<const float> ahead;
};

}  // namespace plait::kernels
