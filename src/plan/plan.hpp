// A segment specialised for one signature: a flat list of steps, and where each of their buffers lies.
#pragma once

#include <memory>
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

  /// Some samples of the batch, by a plan for that many.
  struct Slice {
    std::shared_ptr<const Plan> plan;
    int64_t first;
  };

  Signature signature;
  /// If there are any, they run in place of the steps, one after another in the one arena.
  std::vector<Slice> slices;
  std::vector<Entry> steps;
  std::vector<Buffer> buffers;
  /// Handles to the graph's constants, and small results of shape arithmetic.
  std::vector<Tensor> constants;
  std::vector<TensorView> outputs;  ///< types and shapes only
  size_t buffer_count = 0;          ///< this and the sizes below cover the slices too
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  ///< for each thread
  size_t output_bytes = 0;

  /// Every value's shape, for observers: the sizes of slot s lie between shape_starts[s] and the next.
  std::vector<int64_t> sizes;
  std::vector<uint32_t> shape_starts;
};

}  // namespace plait
