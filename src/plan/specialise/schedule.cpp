#include "plan/specialise/schedule.hpp"

#include <algorithm>
#include <unordered_map>

#include "plan/specialise/samples.hpp"

namespace plait {
namespace {

/// Follows each input that decides a shape back to the constants, shapes and segment inputs behind it.
void mark_shape_deciders(Schedule& schedule, size_t input_count) {
  std::vector<bool> needed(schedule.values.size());
  for (auto scheduled = schedule.nodes.rbegin(); scheduled != schedule.nodes.rend(); ++scheduled) {
    scheduled->decides_shape = scheduled->node->on_host;
    for (size_t i = 0; i < scheduled->node->outputs.size(); ++i) {
      if (needed[scheduled->first_output + i]) scheduled->decides_shape = true;
    }
    for (size_t i = 0; i < scheduled->inputs.size(); ++i) {
      const InputUse use = scheduled->node->op->input_use(i);
      if (scheduled->inputs[i] == Schedule::no_slot || use == InputUse::shape_only) continue;
      if (use == InputUse::decides_shape || scheduled->decides_shape) needed[scheduled->inputs[i]] = true;
    }
  }
  schedule.by_value.assign(needed.begin(), needed.begin() + static_cast<ptrdiff_t>(input_count));
}

/// The last Concat wins: in a DenseNet it is the widest, and the earlier ones become views of its start.
void find_concats(Schedule& schedule) {
  schedule.concats.resize(schedule.values.size());
  for (const ScheduledNode& scheduled : schedule.nodes) {
    if (scheduled.kernel == nullptr || !scheduled.kernel->joined_axis()) continue;
    for (const Schedule::Slot input : scheduled.inputs) schedule.concats[input] = &scheduled;
  }
}

void upload_constants(Schedule& schedule) {
  for (const ScheduledNode& scheduled : schedule.nodes) {
    for (size_t i = 0; scheduled.kernel != nullptr && i < scheduled.inputs.size(); ++i) {
      const Schedule::Slot slot = scheduled.inputs[i];
      if (slot == Schedule::no_slot || !schedule.is_constant(slot) || schedule.residents.contains(slot))
        continue;
      if (scheduled.node->op->input_use(i) != InputUse::elements || scheduled.kernel->has_packed(i)) continue;
      const Tensor& constant = schedule.values[slot]->fact.constant;
      schedule.residents.emplace(slot, schedule.device->upload(constant.data(), constant.bytes()));
    }
  }
}

}  // namespace

Schedule::Schedule(const Subgraph& part, std::span<const Kernel* const> kernels, Copier copy,
                   StartedDevice* owner)
    : copier(std::move(copy)), device(owner), guard(device != nullptr ? wanted_guard() : Guard::none) {
  std::unordered_map<const Value*, Slot> slots;
  const auto slot_of = [&](const Value* value) {
    if (value == nullptr) return no_slot;
    const auto [entry, is_new] = slots.emplace(value, static_cast<Slot>(values.size()));
    if (is_new) values.push_back(value);
    return entry->second;
  };
  for (const Value* input : part.inputs) slot_of(input);
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    nodes.push_back(
        {.node = part.nodes[i], .kernel = kernels[i], .first_output = static_cast<Slot>(values.size())});
    for (const Value* output : part.nodes[i]->outputs) slot_of(output);
  }
  first_constant = static_cast<Slot>(values.size());
  for (ScheduledNode& scheduled : nodes) {
    for (const Value* input : scheduled.node->inputs) scheduled.inputs.push_back(slot_of(input));
  }
  for (const Value* output : part.outputs) outputs.push_back(slot_of(output));
  mark_shape_deciders(*this, part.inputs.size());
  find_concats(*this);
  if (device != nullptr) upload_constants(*this);
  per_sample = device == nullptr && !by_value.empty() && !by_value[0] && keeps_samples_apart(part);
}

const ScheduledNode* Schedule::producer(Slot slot) const {
  const auto next = std::partition_point(nodes.begin(), nodes.end(), [&](const ScheduledNode& scheduled) {
    return scheduled.first_output <= slot;
  });
  return next == nodes.begin() || is_constant(slot) ? nullptr : &next[-1];
}

}  // namespace plait
