// A step that computes each element from those at the same position in its inputs. The planner runs
// neighbouring ones together, a block at a time, so that the tensors between them never exist.
#pragma once

#include <functional>
#include <vector>

#include "backends/common/place.hpp"

namespace plait {

/// Works on consecutive elements, and gives each the same bits wherever it falls. `out` may be an input.
using ElementLoop = std::function<void(int64_t count, const void* const* in, void* out)>;

struct ElementStep {
  static constexpr size_t most_inputs = 3;

  ElementLoop loop;
  std::vector<Place> in;  ///< with the shape of `out`, and any strides
  Place out;
  /// It then runs by itself, so that the error names its node.
  bool may_throw = false;
};

}  // namespace plait
