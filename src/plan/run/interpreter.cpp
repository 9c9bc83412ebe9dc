#include "plan/run/interpreter.hpp"

#include <algorithm>

namespace plait {

Interpreter::Interpreter(const Graph& graph) : slots_(graph.value_count()) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value* const input = graph.inputs()[i];
    if (input->is_output || !input->readers.empty()) inputs_.emplace_back(i, slot_of(input));
  }
}

Interpreter::Slot Interpreter::slot_of(const Value* value) {
  if (value == nullptr) return 0;
  Slot& slot = slots_[value->id];
  if (slot != 0) return slot;
  slot = slot_count_++;
  if (value->is_constant()) constants_.emplace_back(value->fact.constant, slot);
  return slot;
}

template <class Values>
Interpreter::Item& Interpreter::add_item(const Values& inputs, const Values& outputs) {
  Item& item = items_.emplace_back();
  for (const Value* input : inputs) item.inputs.push_back(slot_of(input));
  item.first_output = slot_count_;
  item.output_count = outputs.size();
  for (const Value* output : outputs) slots_[output->id] = slot_count_++;
  most_inputs_ = std::max(most_inputs_, inputs.size());
  return item;
}

void Interpreter::add(std::unique_ptr<Segment> segment) {
  Item& item = add_item(segment->part().inputs, segment->part().outputs);
  item.segment = std::move(segment);
}

void Interpreter::add(const DynamicKernel& kernel) {
  add_item(kernel.node().inputs, kernel.node().outputs).dynamic = &kernel;
}

void Interpreter::finish(std::span<const Value* const> outputs) {
  for (const Value* output : outputs) outputs_.push_back(slot_of(output));
  slots_ = {};
  is_planned_.resize(slot_count_);
  std::vector<bool> used_later(slot_count_);
  for (const Slot slot : outputs_) used_later[slot] = true;
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    const auto note_use = [&](Slot slot) {
      if (!used_later[slot]) item->last_uses.push_back(slot);
      used_later[slot] = true;
    };
    for (Slot i = 0; i < item->output_count; ++i) note_use(item->first_output + i);
    std::fill_n(is_planned_.begin() + item->first_output, item->output_count, item->segment != nullptr);
    std::for_each(item->inputs.begin(), item->inputs.end(), note_use);
  }
}

std::vector<Tensor> Interpreter::starting_values(std::span<const Tensor> inputs) const {
  std::vector<Tensor> values(slot_count_ + most_inputs_);
  for (const auto& [index, slot] : inputs_) values[slot] = inputs[index];
  for (const auto& [constant, slot] : constants_) values[slot] = constant;
  return values;
}

void Interpreter::run_items(std::span<Tensor> values, RunContext& context) const {
  for (const Item& item : items_) {
    const std::span<Tensor> taken = values.last(item.inputs.size());
    const std::span<Tensor> made = values.subspan(item.first_output, item.output_count);
    for (size_t i = 0; i < taken.size(); ++i) taken[i] = values[item.inputs[i]];
    if (item.segment) {
      item.segment->run(taken, made, context);
    } else {
      item.dynamic->run(taken, made, context);
    }
    std::fill(taken.begin(), taken.end(), Tensor());
    for (const Slot slot : item.last_uses) values[slot] = {};
  }
}

void Interpreter::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  std::vector<Tensor> values = starting_values(inputs);
  run_items(values, context);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = values[outputs_[i]];
}

void Interpreter::run_for_caller(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                                 RunContext& context) const {
  std::vector<Tensor> values = starting_values(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] && is_planned_[outputs_[i]]) values[outputs_[i]] = outputs[i];
  }
  run_items(values, context);
  // Only once the run has let go of its own handles does it show which results are shared.
  const auto is_in_place = [&](size_t i) {
    return outputs[i].size() > 0 && is_planned_[outputs_[i]] &&
           values[outputs_[i]].data() == outputs[i].data();
  };
  std::vector<bool> in_place;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_in_place(i)) {
      in_place.resize(outputs.size());
      in_place[i] = true;
    }
    outputs[i] = values[outputs_[i]];
  }
  values.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (in_place.empty() || !in_place[i]) outputs[i] = unshared(std::move(outputs[i]));
  }
}

}  // namespace plait
