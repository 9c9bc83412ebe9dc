// From a schedule and one signature to a plan.
#pragma once

#include <memory>

#include "plan/specialise/plan.hpp"
#include "plan/specialise/schedule.hpp"

namespace plait {

/// Throws InputError, naming the node, if the inputs' shapes do not fit.
std::shared_ptr<const Plan> specialise(const Schedule& schedule, std::span<const Tensor> inputs,
                                       unsigned threads);

}  // namespace plait
