// A stretch of a graph that runs from one plan: finds or makes the plan, borrows an arena and walks the
// steps.
#pragma once

#include "plan/run/arena_pool.hpp"
#include "plan/run/program.hpp"
#include "plan/specialise/plan_cache.hpp"
#include "plan/specialise/schedule.hpp"

namespace plait {

/// What the segments of one run share.
struct RunContext {
  const RunSettings& settings;
  Team& team;
  ArenaPool& arenas;
  size_t steps_done = 0;
};

class TensorPool;

class Segment {
 public:
  Segment(Subgraph part, std::span<const Kernel* const> kernels, Copier copier, StartedDevice* device);

  const Subgraph& part() const { return part_; }
  /// Whether the input's elements decide a shape, so that the host must read them.
  bool plans_by(size_t input) const { return schedule_.by_value[input]; }
  /// Throws Refused if its device cannot run these shapes.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;

 private:
  std::shared_ptr<const Plan> plan_for(std::span<const Tensor> inputs, const RunContext& context) const;
  Tensor make_output(const TensorView& like, size_t index, const RunSettings& settings) const;
  void walk(const Plan& plan, const Frame& frame, RunContext& context) const;

  Subgraph part_;
  Schedule schedule_;
  mutable PlanCache cache_;
  std::shared_ptr<TensorPool> device_outputs_;  // off the CPU
};

}  // namespace plait
