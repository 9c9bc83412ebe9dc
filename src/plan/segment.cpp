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

struct RunMemory {
  std::span<const Tensor> inputs, outputs;
  std::byte* arena;
  int64_t first_sample;
};

std::byte* locate(const Plan& plan, const Plan::Buffer& buffer, const RunMemory& memory) {
  using Kind = Plan::Buffer::Kind;
  if (buffer.kind == Kind::arena) return memory.arena + buffer.index;
  if (buffer.kind == Kind::constant) return static_cast<std::byte*>(plan.constants[buffer.index].data());
  const Tensor& tensor = (buffer.kind == Kind::input ? memory.inputs : memory.outputs)[buffer.index];
  const size_t skipped =
      memory.first_sample > 0 ? tensor.bytes() / tensor.shape()[0] * memory.first_sample : 0;
  return static_cast<std::byte*>(tensor.data()) + skipped;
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
      round_up(static_cast<int64_t>(plan->buffer_count * sizeof(void*)), memory_alignment);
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
  auto** table = reinterpret_cast<std::byte**>(arena.data());
  const auto run_from = [&](const Plan& part, int64_t first_sample) {
    for (size_t i = 0; i < part.buffers.size(); ++i) {
      table[i] = locate(part, part.buffers[i], {inputs, outputs, arena.data() + head_bytes, first_sample});
    }
    walk(part, {table, {&context.team, arena.data() + table_bytes, plan->scratch_bytes}}, context);
  };
  if (plan->slices.empty()) run_from(*plan, 0);
  for (const Plan::Slice& slice : plan->slices) run_from(*slice.plan, slice.first);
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
