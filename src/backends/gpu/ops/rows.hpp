// A step that normalises rows, which attention uses too.
#pragma once

#include "backends/gpu/routine.hpp"

namespace plait::gpu {

/// The places have one shape, and lie anyhow. `scale` and `bias` may have no address, and `in` may be `out`.
struct RowsStep {
  int function;
  float epsilon = 0;
  size_t axis;
  Place in, scale, bias, out;
};

/// `routine` is that of Source::softmax or Source::norm, to suit the function.
void emit_rows(Lowering& lowering, const Routine& routine, const RowsStep& on);

}  // namespace plait::gpu
