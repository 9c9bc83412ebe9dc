#include "plan/specialise/element_pass.hpp"

#include <cstring>

#include "base/memory.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/move.hpp"

namespace plait {
namespace {

/// Of one operand. A few fit L1 together, and a block takes long enough to hide the calls.
constexpr int64_t block_bytes = 4096;
/// From this length on, taking one row at a time costs less than gathering several.
constexpr int64_t long_row = 192;

}  // namespace

bool ElementPass::may_join(std::span<const ElementStep> steps, const ElementStep& next) {
  const Place& first = steps.front().out;
  if (steps.size() == most_steps || steps.front().may_throw || next.may_throw ||
      next.out.shape != first.shape || next.out.order() != first.order())
    return false;
  // Another view of a buffer that the pass writes may reach into another block.
  const auto crosses = [](const Place& written, const Place& other) {
    return written.address.buffer == other.address.buffer &&
           !(written.is_same(other) && written.type == other.type);
  };
  return std::ranges::none_of(steps, [&](const ElementStep& step) {
    return crosses(step.out, next.out) ||
           std::ranges::any_of(next.in, [&](const Place& in) { return crosses(step.out, in); }) ||
           std::ranges::any_of(step.in, [&](const Place& in) { return crosses(next.out, in); });
  });
}

ElementPass::ElementPass(std::vector<ElementStep> steps, FunctionRef<bool(const Place&)> is_needed) {
  std::vector<const Place*> places;
  const auto add = [&](const Place& place, bool is_input) {
    places.push_back(&place);
    operands_.push_back({is_input || is_needed(place) ? place.address : Address(),
                         static_cast<int64_t>(size_of(place.type)), place.strides, is_input});
    return operands_.size() - 1;
  };
  const auto newest_at = [&](const Place& place) {
    for (size_t index = places.size(); index-- > 0;) {
      if (places[index]->is_same(place)) return index;
    }
    return add(place, true);
  };
  for (ElementStep& step : steps) {
    Instruction& instruction = instructions_.emplace_back();
    instruction.loop = std::move(step.loop);
    for (const Place& in : step.in) instruction.in.push_back(newest_at(in));
    instruction.out = add(step.out, false);
  }
  merge_loops(steps.front().out.shape, steps.front().out.order());
  choose_block();
  assign_scratch();
}

std::vector<uint32_t> ElementPass::buffers() const {
  std::vector<uint32_t> used;
  for (const Operand& operand : operands_) {
    if (operand.address) used.push_back(operand.address.buffer);
  }
  return used;
}

/// Until now, the operands' strides are by axis.
void ElementPass::merge_loops(const Shape& shape, const Order& order) {
  Axes innermost;  // of the axes that each loop stands for
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const Operand& operand) {
      return !operand.address || operand.strides[innermost.back()] == operand.strides[axis] * shape[axis];
    };
    if (counts_.empty() || !std::ranges::all_of(operands_, continues)) {
      counts_.push_back(1);
      innermost.push_back(axis);
    }
    counts_.back() *= shape[axis];
    innermost.back() = axis;
  }
  for (Operand& operand : operands_) {
    Strides by_loop(std::max<size_t>(counts_.size(), 1), 1);
    for (size_t loop = 0; loop < counts_.size(); ++loop) by_loop[loop] = operand.strides[innermost[loop]];
    operand.strides = by_loop;
  }
  if (counts_.empty()) counts_.push_back(1);
}

void ElementPass::choose_block() {
  const int64_t most = block_bytes / std::ranges::max(operands_, {}, &Operand::element_bytes).element_bytes;
  cut_ = counts_.size() - 1;
  while (cut_ > 0 && inner_ * counts_[cut_] < long_row) inner_ *= counts_[cut_--];
  share_ = std::min(counts_[cut_], kernels::even_share(counts_[cut_], most / inner_, inner_ == 1 ? 64 : 1));
}

bool ElementPass::lies_end_to_end(const Operand& operand) const {
  int64_t stride = 1;
  for (size_t loop = counts_.size(); loop-- > cut_; stride *= counts_[loop]) {
    if (operand.strides[loop] != stride) return false;
  }
  return static_cast<bool>(operand.address);
}

/// An input keeps its room, since the next block may read the same elements. A result gives it up after its
/// last use.
void ElementPass::assign_scratch() {
  const auto new_room = [&] {
    return static_cast<int64_t>(
        std::exchange(scratch_bytes_, scratch_bytes_ + block_bytes + memory_alignment));
  };
  std::vector<size_t> last_use(operands_.size());
  for (size_t index = 0; index < instructions_.size(); ++index) {
    for (const size_t in : instructions_[index].in) last_use[in] = index;
  }
  for (Operand& operand : operands_) {
    if (operand.is_input && !lies_end_to_end(operand)) operand.scratch_offset = new_room();
  }
  std::vector<int64_t> spare;
  for (size_t index = 0; index < instructions_.size(); ++index) {
    if (Operand& out = operands_[instructions_[index].out]; !lies_end_to_end(out)) {
      if (spare.empty()) spare.push_back(new_room());
      out.scratch_offset = spare.back();
      spare.pop_back();
    }
    for (const size_t in : instructions_[index].in) {
      const Operand& read = operands_[in];
      if (std::exchange(last_use[in], last_use[in] == index ? most_steps : last_use[in]) == index &&
          !read.is_input && read.scratch_offset != in_place)
        spare.push_back(read.scratch_offset);
    }
  }
}

void ElementPass::move_block(const Operand& operand, int64_t count, std::byte* strided,
                             std::byte* dense) const {
  const int64_t bytes = operand.element_bytes;
  const size_t last = counts_.size() - 1;
  const auto visit = [&](const auto& self, size_t loop, int64_t steps, int64_t each, std::byte* at) -> void {
    if (loop + 1 < last) {
      for (int64_t step = 0; step < steps; ++step)
        self(self, loop + 1, counts_[loop + 1], each / counts_[loop + 1],
             at + step * operand.strides[loop] * bytes);
      return;
    }
    const kernels::Extent extent{loop < last ? steps : 1, loop < last ? each : steps};
    const kernels::Steps apart{operand.strides[loop], operand.strides[last]}, together{extent.columns, 1};
    if (operand.is_input) {
      kernels::move_elements(bytes, extent, at, apart, dense, together);
    } else {
      kernels::move_elements(bytes, extent, dense, together, at, apart);
    }
    dense += steps * each * bytes;
  };
  visit(visit, cut_, count, inner_, strided);
}

void ElementPass::run_blocks(const Frame& frame, int64_t first, int64_t count, std::byte* scratch) const {
  const int64_t parts = ceil_div(counts_[cut_], share_);
  Shape index(cut_ + 1);
  index[cut_] = first % parts * share_;
  first /= parts;
  for (size_t loop = cut_; loop-- > 0; first /= counts_[loop]) index[loop] = first % counts_[loop];

  // For each operand: where the block lies, where the loops find it, and how much of it is gathered there.
  std::byte *homes[most_operands], *blocks[most_operands];
  int64_t gathered[most_operands];
  for (size_t i = 0; i < operands_.size(); ++i) homes[i] = nullptr, gathered[i] = 0;
  for (; count > 0; --count) {
    const int64_t steps = std::min(share_, counts_[cut_] - index[cut_]);
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      std::byte* home = frame.at<std::byte>(operand.address);
      for (size_t loop = 0; home != nullptr && loop <= cut_; ++loop)
        home += index[loop] * operand.strides[loop] * operand.element_bytes;
      blocks[i] = operand.scratch_offset == in_place ? home : scratch + operand.scratch_offset;
      if (operand.is_input && blocks[i] != home && (home != homes[i] || gathered[i] < steps))
        move_block(operand, gathered[i] = steps, home, blocks[i]);
      homes[i] = home;
    }
    for (const auto& [loop, in, out] : instructions_) {
      const void* inputs[ElementStep::most_inputs];
      for (size_t i = 0; i < in.size(); ++i) inputs[i] = blocks[in[i]];
      loop(steps * inner_, inputs, blocks[out]);
      if (homes[out] != nullptr && homes[out] != blocks[out])
        move_block(operands_[out], steps, homes[out], blocks[out]);
    }
    index[cut_] += share_;
    for (size_t loop = cut_; loop > 0 && index[loop] >= counts_[loop]; --loop)
      index[loop] = 0, ++index[loop - 1];
  }
}

void ElementPass::operator()(const Frame& frame) const {
  const int64_t blocks = element_count(counts_.slice(0, cut_)) * ceil_div(counts_[cut_], share_);
  kernels::for_runs(
      frame.parallel, blocks, share_ * inner_,
      [&](int64_t first, int64_t count, std::byte* scratch) { run_blocks(frame, first, count, scratch); });
}

}  // namespace plait
