// Element-wise steps as one pass over their tensors. A block goes through all the steps while it is in L1.
// Operands that do not lie end to end are gathered into scratch memory, so the steps' loops know no strides.
#pragma once

#include "backends/common/lowering.hpp"

namespace plait {

class ElementPass {
 public:
  /// Each holds a few cache lines of streams and a block of scratch memory, and L1 has room for about so
  /// many.
  static constexpr size_t most_steps = 16;

  /// Whether `next` can follow these steps in one pass.
  static bool may_join(std::span<const ElementStep> steps, const ElementStep& next);

  /// A result for which `is_needed` is false is never stored.
  ElementPass(std::vector<ElementStep> steps, FunctionRef<bool(const Place&)> is_needed);

  size_t scratch_bytes() const { return scratch_bytes_; }
  /// The buffers that it reads or writes.
  std::vector<uint32_t> buffers() const;
  void operator()(const Frame& frame) const;

 private:
  static constexpr size_t most_operands = most_steps * (ElementStep::most_inputs + 1);
  static constexpr int64_t in_place = -1;

  /// An input of the pass, or the result of a step.
  struct Operand {
    Address address;  ///< none for a result that is not stored
    int64_t element_bytes = 0;
    Strides strides;  ///< by loop
    bool is_input = false;
    int64_t scratch_offset = in_place;
  };
  struct Instruction {
    ElementLoop loop;
    std::vector<size_t> in;
    size_t out = 0;
  };

  void merge_loops(const Shape& shape, const Order& order);
  void choose_block();
  bool lies_end_to_end(const Operand& operand) const;
  void assign_scratch();
  /// Between a block where it lies and its dense form. `count` is that of the cut loop.
  void move_block(const Operand& operand, int64_t count, std::byte* strided, std::byte* dense) const;
  void run_blocks(const Frame& frame, int64_t first, int64_t count, std::byte* scratch) const;

  std::vector<Operand> operands_;
  std::vector<Instruction> instructions_;
  Shape counts_;  // of the loops, from the outermost in
  // A block has `share_` steps of the loop `cut_`, and the `inner_` elements of all the loops inside that.
  size_t cut_ = 0;
  int64_t share_ = 1, inner_ = 1;
  size_t scratch_bytes_ = 0;
};

}  // namespace plait
