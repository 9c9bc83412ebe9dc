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

std::optional<Plan> in_slices(const Schedule& schedule, const Tensor& input, const Plan& whole,
                              int64_t slices, unsigned threads) {
  Shape shape = input.shape();
  const int64_t batch = shape[0];
  Plan sliced{.threads = threads, .outputs = whole.outputs, .output_bytes = whole.output_bytes};
  std::shared_ptr<const Plan> part;
  for (int64_t index = 0, first = 0; index < slices; ++index, first += shape[0]) {
    if (const int64_t count = batch / slices + (index < batch % slices ? 1 : 0); count != shape[0]) {
      shape[0] = count;
      const Tensor samples[] = {Tensor::borrow(input.type(), shape, input.data())};
      part = make_plan(schedule, samples, threads);
      // An operator that is wrong about itself must not make a step write outside its buffer.
      if (!fills_its_part(*part, count, whole, batch)) return std::nullopt;
      sliced.arena_bytes = std::max(sliced.arena_bytes, part->arena_bytes);
      sliced.scratch_bytes = std::max(sliced.scratch_bytes, part->scratch_bytes);
      sliced.buffer_count = std::max(sliced.buffer_count, part->buffer_count);
    }
    sliced.slices.push_back({part, first});
  }
  return sliced;
}

void slice_batch(const Schedule& schedule, const Tensor& input, Plan& plan) {
  const int64_t batch = input.shape()[0], threads = plan.threads;
  const int64_t slices =
      std::min(batch, ceil_div(static_cast<int64_t>(plan.arena_bytes), cached_arena_bytes));
  if (slices < 2 || input.size() == 0) return;  // an empty batch can be of any length
  std::optional<Plan> sliced = in_slices(schedule, input, plan, slices, plan.threads);
  if (!sliced) return;
  // Threads that take whole slices never wait for each other between steps. But one that gets less than the
  // others idles at the end, so that may be an eighth of the time at most, and each needs an arena that fits
  // the cache.
  const int64_t even_slices = std::min(batch, round_up(slices, threads));
  const int64_t longest = ceil_div(even_slices, threads) * ceil_div(batch, even_slices);
  if (threads > 1 && 8 * longest * threads <= 9 * batch) {
    if (auto alone = in_slices(schedule, input, plan, even_slices, 1);
        alone && alone->arena_bytes <= 2 * cached_arena_bytes)
      sliced->side_by_side = std::make_shared<const Plan>(std::move(*alone));
  }
  plan = std::move(*sliced);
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
