#include "plan/run/segment.hpp"

#include "backends/common/kept_caches.hpp"
#include "base/checked.hpp"
#include "base/memory.hpp"
#include "base/recycling.hpp"
#include "base/rounding.hpp"
#include "device/tensor_pool.hpp"
#include "plan/run/device_run.hpp"
#include "plan/run/idle_memory.hpp"
#include "plan/specialise/specialise.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

using Clock = RunObserver::Clock;

Tensor allocate_output(const TensorView& output, bool may_recycle) {
  try {
    std::optional<ScopedRecycling> recycling;
    if (may_recycle) recycling.emplace();
    return {output.type, output.shape};
  } catch (const LimitError&) {
    free_idle_memory();
    return {output.type, output.shape};
  }
}

}  // namespace

Segment::Segment(Subgraph part, std::span<const Kernel* const> kernels, Copier copier, StartedDevice* device)
    : part_(std::move(part)), schedule_(part_, kernels, std::move(copier), device) {
  // A caller often holds one run's outputs during the next.
  if (device != nullptr)
    device_outputs_ = std::make_shared<TensorPool>(*device, 2 * part_.outputs.size() + 8);
}

Tensor Segment::make_output(const TensorView& like, size_t index, const RunSettings& settings) const {
  const Home home = settings.homes.empty() ? Home::host : settings.homes[index];
  if (home == Home::host) return allocate_output(like, settings.keep_memory);
  return device_outputs_->take(like, settings.stream,
                               settings.keep_memory && (settings.stream || home == Home::state));
}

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

  // An observer is not safe from several threads, and a limit might not cover their arenas.
  const bool is_side_by_side =
      plan->side_by_side && context.settings.observer == nullptr && context.settings.memory_limit == 0;
  const Plan& chosen = is_side_by_side ? *plan->side_by_side : *plan;
  // An arena holds the table of buffers, each thread's scratch memory, then the tensors.
  const int64_t table_bytes =
      round_up(static_cast<int64_t>(chosen.buffer_count * sizeof(void*)), memory_alignment);
  const int64_t head_bytes = checked_add(table_bytes, checked_multiply(chosen.scratch_bytes, chosen.threads));
  const int64_t arena_bytes = checked_add(head_bytes, chosen.arena_bytes);
  const KeptCaches* caches = context.settings.caches;
  const auto is_given = [&](size_t i) {
    return outputs[i] ? Shape(outputs[i].shape()) == plan->outputs[i].shape
                      : caches != nullptr && caches->plan != nullptr && caches->plan->is_present[i];
  };
  auto output_bytes = static_cast<int64_t>(plan->output_bytes);
  for (size_t i = 0; i < outputs.size(); ++i)
    output_bytes -= is_given(i) ? static_cast<int64_t>(outputs[i].bytes()) : 0;
  Budget::require_room(checked_add(arena_bytes, output_bytes));

  if (context.settings.keep_memory) note_outputs(output_bytes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_given(i)) outputs[i] = make_output(plan->outputs[i], i, context.settings);
  }
  if (schedule_.device != nullptr) return run_on_device(schedule_, *plan, {inputs, outputs}, context);

  const int64_t arena_stride = is_side_by_side ? round_up(arena_bytes, memory_alignment) : arena_bytes;
  const ArenaPool::Loan loan(context.arenas, arena_stride * (is_side_by_side ? context.team.size() : 1));
  const auto frame_for = [&](const Plan& part, int64_t first_sample, std::byte* arena, Team* team) {
    auto** table = reinterpret_cast<std::byte**>(arena);
    for (size_t i = 0; i < part.buffers.size(); ++i)
      table[i] = part.locate(part.buffers[i], {inputs, outputs, arena + head_bytes, first_sample});
    return Frame{
        .buffers = table, .parallel = {team, arena + table_bytes, chosen.scratch_bytes}, .caches = caches};
  };
  if (is_side_by_side) {
    return context.team.for_each(std::ssize(chosen.slices), [&](int64_t index, unsigned member) {
      const auto& [part, first] = chosen.slices[index];
      walk(*part, frame_for(*part, first, loan.data() + member * arena_stride, nullptr), context);
    });
  }
  if (plan->slices.empty()) walk(*plan, frame_for(*plan, 0, loan.data(), &context.team), context);
  for (const auto& [part, first] : plan->slices)
    walk(*part, frame_for(*part, first, loan.data(), &context.team), context);
}

void Segment::walk(const Plan& plan, const Frame& frame, RunContext& context) const {
  for (const Plan::Entry& entry : plan.steps) {
    frame.parallel.team != nullptr ? context.team.check_stop() : checkpoint_now();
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
