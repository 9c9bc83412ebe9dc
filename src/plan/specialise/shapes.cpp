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
  for (const Schedule::Task& task : schedule.tasks) {
    gather(task, facts);
    try {
      infer(task, facts);
    } catch (const Error&) {
      rethrow_with_context(task.node->label(), Blame::input);
    }
  }
}

void ConcreteFacts::infer(const Schedule::Task& task, std::span<const Fact* const> inputs) {
  const Op& op = *task.node->op;
  const std::span<Fact> outputs(&facts_[task.first_output], task.node->outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].type = task.node->outputs[i]->fact.type;
  op.infer_shapes({inputs, outputs});

  bool small = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    require<UnsupportedError>(outputs[i].ranked && all_constant(outputs[i].shape),
                              "the shape of its output depends on the elements of its inputs");
    const int64_t count = element_count(shape(task.first_output + i));
    checked_multiply(count, static_cast<int64_t>(size_of(outputs[i].type)));
    small = small && static_cast<size_t>(count) <= max_tracked_values;
  }
  if (is_known(task) || !(small || task.decides_shape)) return;
  if (follows_from_shapes(*task.node, [&](size_t i) { return is_known(task.inputs[i]); }))
    evaluate(op, inputs, outputs);
}

Shape ConcreteFacts::shape(Schedule::Slot slot) const {
  const Dims& dims = (*this)[slot].shape;
  Shape sizes(dims.size());
  std::transform(dims.begin(), dims.end(), sizes.begin(), [](Dim dim) { return dim.value(); });
  return sizes;
}

void ConcreteFacts::gather(const Schedule::Task& task, std::vector<const Fact*>& facts) const {
  facts.clear();
  for (const Schedule::Slot slot : task.inputs)
    facts.push_back(slot == Schedule::no_slot ? nullptr : &(*this)[slot]);
}

bool ConcreteFacts::is_known(Schedule::Slot slot) const {
  const Fact& fact = (*this)[slot];
  return fact.constant || (!fact.tracked.empty() && all_constant(fact.tracked));
}

bool ConcreteFacts::is_known(const Schedule::Task& task) const {
  for (size_t i = 0; i < task.node->outputs.size(); ++i) {
    if (!is_known(task.first_output + i)) return false;
  }
  return true;
}

}  // namespace plait
