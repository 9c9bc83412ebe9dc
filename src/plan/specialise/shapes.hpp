// The first half of specialising: every value's concrete shape, and the results of shape arithmetic.
#pragma once

#include <vector>

#include "plan/specialise/schedule.hpp"

namespace plait {

class ConcreteFacts {
 public:
  /// Throws InputError, naming the node, if the inputs' shapes do not fit.
  ConcreteFacts(const Schedule& schedule, std::span<const Tensor> inputs);

  const Fact& operator[](Schedule::Slot slot) const {
    return schedule_.is_constant(slot) ? schedule_.values[slot]->fact : facts_[slot];
  }
  Shape shape(Schedule::Slot slot) const;

  /// Fills `facts` with those of a node's inputs.
  void gather(const ScheduledNode& scheduled, std::vector<const Fact*>& facts) const;

  /// True if the elements are known already, so that no step has to compute them.
  bool is_known(Schedule::Slot slot) const;
  bool is_known(const ScheduledNode& scheduled) const;

 private:
  void infer(const ScheduledNode& scheduled, std::span<const Fact* const> inputs);

  const Schedule& schedule_;
  std::vector<Fact> facts_;
};

}  // namespace plait
