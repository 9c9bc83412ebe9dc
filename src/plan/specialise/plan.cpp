#include "plan/specialise/plan.hpp"

#include "plan/run/program.hpp"
#include "plan/specialise/schedule.hpp"

namespace plait {

std::byte* Plan::locate(const Buffer& buffer, const RunMemory& memory) const {
  using Kind = Buffer::Kind;
  if (buffer.kind == Kind::arena) return memory.arena + buffer.index;
  if (buffer.kind == Kind::constant) return static_cast<std::byte*>(constants[buffer.index].data());
  const Tensor& tensor = (buffer.kind == Kind::input ? memory.inputs : memory.outputs)[buffer.index];
  const size_t skipped =
      memory.first_sample > 0 ? tensor.bytes() / tensor.shape()[0] * memory.first_sample : 0;
  return static_cast<std::byte*>(tensor.data()) + skipped;
}

StepInfo Plan::describe(const Schedule& schedule, const Entry& entry, size_t id) const {
  const auto shape_of = [&](Schedule::Slot slot) {
    return Shape(sizes.data() + shape_starts[slot], sizes.data() + shape_starts[slot + 1]);
  };
  const ScheduledNode& scheduled = schedule.nodes[entry.node];
  StepInfo info{.id = id, .node = scheduled.node, .kernel = entry.kernel, .flops = entry.flops};
  if (schedule.device != nullptr) info.device = schedule.device->name();
  for (const Schedule::Slot slot : scheduled.inputs) {
    if (slot != Schedule::no_slot) info.inputs.push_back(shape_of(slot));
  }
  for (size_t i = 0; i < scheduled.node->outputs.size(); ++i) {
    info.outputs.push_back(shape_of(scheduled.first_output + i));
  }
  return info;
}

}  // namespace plait
