#include "plan/specialise/specialise.hpp"

#include <algorithm>
#include <utility>

#include "base/rounding.hpp"
#include "plan/specialise/device_planner.hpp"

namespace plait {
namespace {

std::shared_ptr<Plan> make_plan(const Schedule& schedule, std::span<const Tensor> inputs, unsigned threads) {
  auto plan = std::make_shared<Plan>();
  plan->threads = threads;
  if (schedule.device == nullptr) {
    Planner(schedule, inputs, *plan).build();
    return plan;
  }
  try {
    DevicePlanner(schedule, inputs, *plan).build();
  } catch (const Refused& refused) {
    *plan = {.threads = threads, .refusal = refused.what()};
  }
  return plan;
}

/// An arena of this size stays in a core's share of L3, and its layers are still wide enough to reuse their
/// weights.
constexpr int64_t cached_arena_bytes = int64_t{8} << 20;

/// Whether a plan for `count` samples writes exactly their part of each output.
bool fills_its_part(const Plan& part, int64_t count, const Plan& whole, int64_t batch) {
  return std::ranges::equal(part.outputs, whole.outputs, [&](const TensorView& piece, const TensorView& all) {
    Shape shape = all.shape;
    if (shape.empty() || std::exchange(shape[0], count) != batch) return false;
    return piece.shape == shape;
  });
}

void slice_batch(const Schedule& schedule, const Tensor& input, Plan& plan) {
  Shape shape = input.shape();
  const int64_t batch = shape[0];
  const int64_t slices =
      std::min(batch, ceil_div(static_cast<int64_t>(plan.arena_bytes), cached_arena_bytes));
  if (slices < 2 || input.size() == 0) return;  // an empty batch can be of any length
  Plan sliced{.threads = plan.threads, .outputs = plan.outputs, .output_bytes = plan.output_bytes};
  std::shared_ptr<const Plan> part;
  for (int64_t index = 0, first = 0; index < slices; ++index, first += shape[0]) {
    if (const int64_t count = batch / slices + (index < batch % slices ? 1 : 0); count != shape[0]) {
      shape[0] = count;
      const Tensor samples[] = {Tensor::borrow(input.type(), shape, input.data())};
      part = make_plan(schedule, samples, plan.threads);
      // An operator that is wrong about itself must not make a step write outside its buffer.
      if (!fills_its_part(*part, count, plan, batch)) return;
      sliced.arena_bytes = std::max(sliced.arena_bytes, part->arena_bytes);
      sliced.scratch_bytes = std::max(sliced.scratch_bytes, part->scratch_bytes);
      sliced.buffer_count = std::max(sliced.buffer_count, part->buffer_count);
    }
    sliced.slices.push_back({part, first});
  }
  plan = std::move(sliced);
}

}  // namespace

std::shared_ptr<const Plan> specialise(const Schedule& schedule, std::span<const Tensor> inputs,
                                       unsigned threads) {
  auto plan = make_plan(schedule, inputs, threads);
  if (schedule.per_sample) slice_batch(schedule, inputs[0], *plan);
  plan->signature = Signature(inputs, schedule.by_value);
  return plan;
}

}  // namespace plait
