#include "plan/kept/prologue.hpp"

#include <cstring>

#include "base/checked.hpp"
#include "ops/support/elements.hpp"
#include "plan/kept/unplanned.hpp"

namespace plait {
namespace {

/// A result of up to this size is compared with the last run's. That covers a list of sizes, most of which
/// stay the same while the cache grows.
constexpr size_t compared_bytes = 64;

}  // namespace

Prologue::Prologue(const Schedule& whole, const std::vector<bool>& is_computed)
    : whole_(whole),
      is_computed_(is_computed),
      decides_shape_(whole.values.size()),
      tensors_(whole.values.size()),
      facts_(whole.first_constant),
      rooms_(whole.first_constant),
      changes_(whole.values.size(), Change::none) {
  for (Slot slot = 0; slot < whole.values.size(); ++slot) {
    const Fact& fact = whole.values[slot]->fact;
    if (whole.is_constant(slot)) {
      tensors_[slot] = {fact.type, fact.concrete_shape().value(), fact.constant.data()};
    } else {
      tensors_[slot].type = facts_[slot].type = fact.type;
      // A rule tracks the elements of a list that is short for now, which would grow a token at a time.
      if (is_index(fact.type) && !fact.is_small()) facts_[slot].tracked.reserve(max_tracked_values);
    }
  }
  for (const ScheduledNode& scheduled : whole.nodes) {
    for (size_t i = 0; i < scheduled.inputs.size(); ++i) {
      if (scheduled.inputs[i] != Schedule::no_slot &&
          scheduled.node->op->input_use(i) == InputUse::decides_shape)
        decides_shape_[scheduled.inputs[i]] = true;
    }
  }
}

void Prologue::run(std::span<const TensorView> inputs, Growth growth) {
  const bool was_complete = std::exchange(is_complete_, false);
  for (Slot slot = 0; slot < inputs.size(); ++slot) {
    changes_[slot] = tensors_[slot].shape == inputs[slot].shape ? Change::elements : Change::shape;
    tensors_[slot] = inputs[slot];
    facts_[slot].set_shape(to_dims(inputs[slot].shape));
    show_elements(slot);
  }
  for (size_t i = 0; i < whole_.nodes.size(); ++i) {
    const ScheduledNode& scheduled = whole_.nodes[i];
    const Change change = was_complete ? change_of_inputs(scheduled, is_computed_[i]) : Change::shape;
    const std::span<Change> changes(&changes_[scheduled.first_output], scheduled.node->outputs.size());
    std::ranges::fill(changes, was_complete ? Change::none : Change::shape);
    try {
      if (change == Change::shape) infer(scheduled);
      if (change != Change::none && is_computed_[i]) compute(scheduled, growth);
    } catch (const Error&) {
      rethrow_with_context(scheduled.node->label(), Blame::input);
    }
  }
  is_complete_ = true;
}

/// What may have changed in the node's results.
Prologue::Change Prologue::change_of_inputs(const ScheduledNode& scheduled, bool is_computed) const {
  Change change = Change::none;
  for (size_t i = 0; i < scheduled.inputs.size(); ++i) {
    const Slot slot = scheduled.inputs[i];
    if (slot == Schedule::no_slot || changes_[slot] == Change::none) continue;
    const InputUse use = scheduled.node->op->input_use(i);
    if (changes_[slot] == Change::shape || use == InputUse::decides_shape) return Change::shape;
    if (is_computed && use == InputUse::elements) change = Change::elements;
  }
  return change;
}

void Prologue::infer(const ScheduledNode& scheduled) {
  input_facts_.clear();
  for (const Slot slot : scheduled.inputs) {
    input_facts_.push_back(slot == Schedule::no_slot  ? nullptr
                           : whole_.is_constant(slot) ? &whole_.values[slot]->fact
                                                      : &facts_[slot]);
  }
  const std::span<Fact> outputs(&facts_[scheduled.first_output], scheduled.node->outputs.size());
  for (Fact& output : outputs) output.ranked = false;
  scheduled.node->op->infer_shapes({input_facts_, outputs});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Slot slot = scheduled.first_output + i;
    // What a rule tracks would go stale while the node is not visited.
    outputs[i].tracked.clear();
    const std::optional<Shape> shape = outputs[i].concrete_shape();
    require<UnsupportedError>(shape.has_value(),
                              "the shape of its output depends on the elements of its inputs");
    checked_multiply(element_count(shape.value()), static_cast<int64_t>(size_of(tensors_[slot].type)));
    if (std::exchange(tensors_[slot].shape, shape.value()) != shape.value()) changes_[slot] = Change::shape;
  }
}

void Prologue::compute(const ScheduledNode& scheduled, Growth growth) {
  const Slot first = scheduled.first_output, last = first + scheduled.node->outputs.size();
  const TensorView& result = tensors_[first];
  const bool is_compared =
      last == first + 1 && changes_[first] == Change::none && result.bytes() <= compared_bytes;
  std::byte before[compared_bytes];
  if (is_compared) std::memcpy(before, result.data, result.bytes());

  arguments_.clear();
  for (const Slot slot : scheduled.inputs)
    arguments_.push_back(slot == Schedule::no_slot ? TensorView() : tensors_[slot]);
  bool is_empty = true;
  for (Slot slot = first; slot < last; ++slot) {
    TensorView& tensor = tensors_[slot];
    // An axis that is as long as the cache will probably grow with it. Only the memory depends on this guess.
    const bool grows = changes_[slot] == Change::shape && growth.length > 1 &&
                       std::ranges::count(tensor.shape, growth.length) > 0;
    tensor.data = grows ? rooms_[slot].hold_growing(tensor.bytes(), growth.length, growth.capacity)
                        : rooms_[slot].hold(tensor.bytes());
    arguments_.push_back(tensor);
    is_empty = is_empty && tensor.size() == 0;
  }
  const std::span<const TensorView> all(arguments_);
  if (!is_empty)
    compute_unplanned(*scheduled.node,
                      {all.first(scheduled.inputs.size()), all.subspan(scheduled.inputs.size())});

  for (Slot slot = first; slot < last; ++slot) show_elements(slot);
  if (is_compared && std::memcmp(before, result.data, result.bytes()) == 0) return;
  for (Slot slot = first; slot < last; ++slot) changes_[slot] = std::max(changes_[slot], Change::elements);
}

void Prologue::show_elements(Slot slot) {
  if (!decides_shape_[slot]) return;
  const TensorView& tensor = tensors_[slot];
  Fact& fact = facts_[slot];
  fact.constant = {};
  fact.tracked.clear();
  if (is_index(tensor.type) && static_cast<size_t>(tensor.size()) <= max_tracked_values) {
    for_each_value<int64_t>(tensor, all_of(tensor), [&](int64_t value) { fact.tracked.emplace_back(value); });
  } else {
    fact.constant = Tensor::borrow(tensor.type, tensor.shape, tensor.data);
  }
}

}  // namespace plait
