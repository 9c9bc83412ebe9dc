// A segment specialised for one signature: a flat list of steps, and where each of their buffers lies.
#pragma once

#include <vector>

#include "device/lowering.hpp"
#include "plan/signature.hpp"

namespace plait {

struct Plan {
  static constexpr size_t no_task = SIZE_MAX;

  struct Buffer {
    enum class Kind { arena, input, output, constant };
    Kind kind = Kind::arena;
    size_t index = 0;  ///< the offset in the arena, or the position among the inputs, outputs or constants
  };

  struct Entry {
    Step step;
    size_t task;  ///< `no_task` for the copy of an output that the segment does not compute
    std::string_view kernel;
    double flops;
  };

  Signature signature;
  std::vector<Entry> steps;
  std::vector<Buffer> buffers;
  /// Handles to the graph's constants, and small results of shape arithmetic.
  std::vector<Tensor> constants;
  std::vector<TensorView> outputs;  ///< types and shapes only
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  ///< for each thread
  size_t output_bytes = 0;

  /// Every value's shape, for observers: the sizes of slot s lie between shape_starts[s] and the next.
  std::vector<int64_t> sizes;
  std::vector<uint32_t> shape_starts;
};

}  // namespace plait
