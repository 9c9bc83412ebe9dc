// A segment specialised for one signature and one number of threads: a flat list of steps, and where each of
// their buffers lies.
#pragma once

#include <memory>
#include <vector>

#include "backends/common/lowering.hpp"
#include "plan/specialise/signature.hpp"

namespace plait {

struct Schedule;
struct StepInfo;

/// The host's memory in one run of a plan.
struct RunMemory {
  std::span<const Tensor> inputs, outputs;
  std::byte* arena = nullptr;
  int64_t first_sample = 0;
};

struct Plan {
  static constexpr size_t no_node = SIZE_MAX;

  struct Buffer {
    enum class Kind { arena, input, output, constant, resident };
    Kind kind = Kind::arena;
    /// The offset in the arena; the position among the inputs, outputs or constants; or a resident's slot.
    size_t index = 0;
  };

  struct Entry {
    Step step;
    size_t node;  ///< its position in the schedule; `no_node` for the copy of an output that the segment does
                  ///< not compute
    std::string_view kernel;
    double flops;
  };

  /// Some samples of the batch, by a plan for that many.
  struct Slice {
    std::shared_ptr<const Plan> plan;
    int64_t first;
  };

  /// A copy between a tensor of the host's and a device's buffer.
  struct Transfer {
    Buffer host;
    size_t host_offset;
    Address device;
    CopyRows rows;
    /// The buffer is just this tensor, and no earlier transfer has it. If the tensor lies on the device, it
    /// can take the buffer's place.
    bool is_whole = false;
  };

  /// What a device may touch of a buffer, and the node that it was made for.
  struct Bounds {
    size_t bytes = 0;
    const Node* owner = nullptr;
  };

  /// For any but a resident.
  std::byte* locate(const Buffer& buffer, const RunMemory& memory) const;
  StepInfo describe(const Schedule& schedule, const Entry& entry, size_t id) const;

  Signature signature;
  unsigned threads = 1;  ///< for which its steps cut their work
  /// If there are any, they run in place of the steps, one after another in the one arena.
  std::vector<Slice> slices;
  /// If not null, the same work as slices that one thread each can run, with an arena of its own.
  std::shared_ptr<const Plan> side_by_side;
  std::vector<Entry> steps;
  std::vector<Buffer> buffers;
  /// Handles to the graph's constants, and small results of shape arithmetic.
  std::vector<Tensor> constants;
  std::vector<TensorView> outputs;  ///< types and shapes only
  size_t buffer_count = 0;          ///< this and the sizes below cover the slices too
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  ///< for each thread
  size_t output_bytes = 0;

  // Only off the CPU.
  std::vector<Transfer> uploads, downloads;
  std::vector<Bounds> bounds;          ///< by buffer
  std::optional<std::string> refusal;  ///< why the device cannot run these shapes; the plan is then empty

  /// Every value's shape, for observers: the sizes of slot s lie between shape_starts[s] and the next.
  std::vector<int64_t> sizes;
  std::vector<uint32_t> shape_starts;
};

}  // namespace plait
