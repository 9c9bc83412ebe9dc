#include "plan/segment.hpp"

#include "base/checked.hpp"
#include "base/rounding.hpp"
#include "plan/specialise.hpp"

namespace plait {
namespace {

using Clock = RunObserver::Clock;

StepInfo describe(const Schedule& schedule, const Plan& plan, const Plan::Entry& entry, size_t id) {
  const auto shape_of = [&](Schedule::Slot slot) {
    return Shape(plan.sizes.data() + plan.shape_starts[slot],
                 plan.sizes.data() + plan.shape_starts[slot + 1]);
  };
  const Schedule::Task& task = schedule.tasks[entry.task];
  StepInfo info{.id = id, .node = task.node, .kernel = entry.kernel, .flops = entry.flops};
  for (const Schedule::Slot slot : task.inputs) {
    if (slot != Schedule::no_slot) info.inputs.push_back(shape_of(slot));
  }
  for (size_t i = 0; i < task.node->outputs.size(); ++i)
    info.outputs.push_back(shape_of(task.first_output + i));
  return info;
}

}  // namespace

std::shared_ptr<const Plan> Segment::plan_for(std::span<const Tensor> inputs, RunObserver* observer) const {
  if (auto plan = cache_.find(inputs, schedule_.by_value)) return plan;
  const auto start = Clock::now();
  auto plan = specialise(schedule_, inputs);
  cache_.insert(plan);
  if (observer != nullptr) observer->specialised(start, Clock::now());
  return plan;
}

void Segment::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  const auto plan = plan_for(inputs, context.settings.observer);

  // The arena holds the table of buffers, each thread's scratch memory, then the tensors.
  const int64_t table_bytes =
      round_up(static_cast<int64_t>(plan->buffers.size() * sizeof(void*)), memory_alignment);
  const int64_t head_bytes =
      checked_add(table_bytes, checked_multiply(plan->scratch_bytes, context.team.size()));
  const int64_t arena_bytes = checked_add(head_bytes, plan->arena_bytes);
  context.bytes_held = checked_add(context.bytes_held, plan->output_bytes);
  const size_t total = checked_add(arena_bytes, context.bytes_held);
  const size_t limit = context.settings.memory_limit;
  require<LimitError>(limit == 0 || total <= limit, "this run needs {} bytes, and memory_limit is {}", total,
                      limit);

  const ArenaPool::Loan arena(context.arenas, arena_bytes);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = Tensor(plan->outputs[i].type, plan->outputs[i].shape);
  const auto locate = [&](const Plan::Buffer& buffer) -> void* {
    switch (buffer.kind) {
      case Plan::Buffer::Kind::arena:
        return arena.data() + head_bytes + buffer.index;
      case Plan::Buffer::Kind::input:
        return inputs[buffer.index].data();
      case Plan::Buffer::Kind::output:
        return outputs[buffer.index].data();
      case Plan::Buffer::Kind::constant:
        break;
    }
    return plan->constants[buffer.index].data();
  };
  auto** table = reinterpret_cast<std::byte**>(arena.data());
  for (size_t i = 0; i < plan->buffers.size(); ++i)
    table[i] = static_cast<std::byte*>(locate(plan->buffers[i]));
  walk(*plan, {table, {&context.team, arena.data() + table_bytes, plan->scratch_bytes}}, context);
}

void Segment::walk(const Plan& plan, const Frame& frame, RunContext& context) const {
  for (const Plan::Entry& entry : plan.steps) {
    context.team.check_stop();
    RunObserver* observer = entry.task != Plan::no_task ? context.settings.observer : nullptr;
    const auto start = observer != nullptr ? Clock::now() : Clock::time_point();
    try {
      entry.step(frame);
    } catch (const Invalid&) {
      rethrow_with_context(schedule_.tasks[entry.task].node->label(), Blame::input);
    }
    if (observer == nullptr) continue;
    const auto end = Clock::now();
    observer->stepped(describe(schedule_, plan, entry, context.steps_done++), start, end);
  }
}

}  // namespace plait
