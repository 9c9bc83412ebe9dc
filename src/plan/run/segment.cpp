#include "plan/run/segment.hpp"

#include "backends/common/kept_caches.hpp"
#include "base/checked.hpp"
#include "base/memory.hpp"
#include "base/recycling.hpp"
#include "base/rounding.hpp"
#include "plan/run/device_run.hpp"
#include "plan/specialise/specialise.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

using Clock = RunObserver::Clock;

}  // namespace

std::shared_ptr<const Plan> Segment::plan_for(std::span<const Tensor> inputs,
                                              const RunContext& context) const {
  // A device's steps do not use the pool, so one plan serves it at any size.
  const unsigned threads = schedule_.device == nullptr ? context.team.size() : 1;
  RunObserver* const observer = context.settings.observer;
  if (auto plan = cache_.find(inputs, schedule_.by_value, threads)) return plan;
  const auto start = Clock::now();
  auto plan = specialise(schedule_, inputs, threads);
  cache_.insert(plan);
  if (observer != nullptr) observer->specialised(start, Clock::now());
  return plan;
}

void Segment::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  if (schedule_.device != nullptr) schedule_.device->require_usable();
  const std::shared_ptr<const Plan> plan = plan_for(inputs, context);
  if (plan->refusal) throw Refused(*plan->refusal);

  // The arena holds the table of buffers, each thread's scratch memory, then the tensors.
  const int64_t table_bytes =
      round_up(static_cast<int64_t>(plan->buffer_count * sizeof(void*)), memory_alignment);
  const int64_t head_bytes =
      checked_add(table_bytes, checked_multiply(plan->scratch_bytes, context.team.size()));
  const int64_t arena_bytes = checked_add(head_bytes, plan->arena_bytes);
  const KeptCaches* caches = context.settings.caches;
  const auto is_given = [&](size_t i) {
    return outputs[i] ? Shape(outputs[i].shape()) == plan->outputs[i].shape
                      : caches != nullptr && caches->plan != nullptr && caches->plan->is_present[i];
  };
  auto output_bytes = static_cast<int64_t>(plan->output_bytes);
  for (size_t i = 0; i < outputs.size(); ++i)
    output_bytes -= is_given(i) ? static_cast<int64_t>(outputs[i].bytes()) : 0;
  Budget::require_room(checked_add(arena_bytes, output_bytes));

  for (size_t i = 0; i < outputs.size(); ++i) {
    const ScopedRecycling recycling;
    if (!is_given(i)) outputs[i] = Tensor(plan->outputs[i].type, plan->outputs[i].shape);
  }
  if (schedule_.device != nullptr) return run_on_device(schedule_, *plan, {inputs, outputs}, context);

  const ArenaPool::Loan arena(context.arenas, arena_bytes);
  auto** table = reinterpret_cast<std::byte**>(arena.data());
  const auto run_from = [&](const Plan& part, int64_t first_sample) {
    for (size_t i = 0; i < part.buffers.size(); ++i) {
      table[i] = part.locate(part.buffers[i], {inputs, outputs, arena.data() + head_bytes, first_sample});
    }
    const Parallel parallel{&context.team, arena.data() + table_bytes, plan->scratch_bytes};
    walk(part, {.buffers = table, .parallel = parallel, .caches = caches}, context);
  };
  if (plan->slices.empty()) run_from(*plan, 0);
  for (const Plan::Slice& slice : plan->slices) run_from(*slice.plan, slice.first);
}

void Segment::walk(const Plan& plan, const Frame& frame, RunContext& context) const {
  for (const Plan::Entry& entry : plan.steps) {
    context.team.check_stop();
    RunObserver* observer = entry.node != Plan::no_node ? context.settings.observer : nullptr;
    const auto start = observer != nullptr ? Clock::now() : Clock::time_point();
    try {
      entry.step(frame);
    } catch (const Invalid&) {
      rethrow_with_context(schedule_.nodes[entry.node].node->label(), Blame::input);
    }
    if (observer == nullptr) continue;
    const auto end = Clock::now();
    observer->stepped(plan.describe(schedule_, entry, context.steps_done++), start, end);
  }
}

}  // namespace plait
