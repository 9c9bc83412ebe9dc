#include "plan/specialise/shapes.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "graph/analysis.hpp"

namespace plait {
namespace {

bool all_constant(std::span<const Dim> dims) {
  return std::all_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_constant(); });
}

}  // namespace

ConcreteFacts::ConcreteFacts(const Schedule& schedule, std::span<const Tensor> inputs)
    : schedule_(schedule), facts_(schedule.first_constant) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    facts_[i] =
        schedule.by_value[i] ? Fact::of(inputs[i].clone()) : Fact::of(inputs[i].type(), inputs[i].shape());
  }
  std::vector<const Fact*> facts;
  for (const ScheduledNode& scheduled : schedule.nodes) {
    gather(scheduled, facts);
    try {
      infer(scheduled, facts);
    } catch (const Error&) {
      rethrow_with_context(scheduled.node->label(), Blame::input);
    }
  }
}

void ConcreteFacts::infer(const ScheduledNode& scheduled, std::span<const Fact* const> inputs) {
  const Op& op = *scheduled.node->op;
  const std::span<Fact> outputs(&facts_[scheduled.first_output], scheduled.node->outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].type = scheduled.node->outputs[i]->fact.type;
  op.infer_shapes({inputs, outputs});

  bool small = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    require<UnsupportedError>(outputs[i].ranked && all_constant(outputs[i].shape),
                              "the shape of its output depends on the elements of its inputs");
    const int64_t count = element_count(shape(scheduled.first_output + i));
    checked_multiply(count, static_cast<int64_t>(size_of(outputs[i].type)));
    small = small && static_cast<size_t>(count) <= max_tracked_values;
  }
  if (is_known(scheduled) || !(small || scheduled.decides_shape)) return;
  if (follows_from_shapes(*scheduled.node, [&](size_t i) { return is_known(scheduled.inputs[i]); }))
    evaluate(op, inputs, outputs);
}

Shape ConcreteFacts::shape(Schedule::Slot slot) const {
  const Dims& dims = (*this)[slot].shape;
  Shape sizes(dims.size());
  std::transform(dims.begin(), dims.end(), sizes.begin(), [](Dim dim) { return dim.value(); });
  return sizes;
}

void ConcreteFacts::gather(const ScheduledNode& scheduled, std::vector<const Fact*>& facts) const {
  facts.clear();
  for (const Schedule::Slot slot : scheduled.inputs)
    facts.push_back(slot == Schedule::no_slot ? nullptr : &(*this)[slot]);
}

bool ConcreteFacts::is_known(Schedule::Slot slot) const {
  const Fact& fact = (*this)[slot];
  return fact.constant || (!fact.tracked.empty() && all_constant(fact.tracked));
}

bool ConcreteFacts::is_known(const ScheduledNode& scheduled) const {
  for (size_t i = 0; i < scheduled.node->outputs.size(); ++i) {
    if (!is_known(scheduled.first_output + i)) return false;
  }
  return true;
}

}  // namespace plait
