#include "plan/specialise/schedule.hpp"

#include <algorithm>
#include <unordered_map>

#include "plan/specialise/reference_step.hpp"
#include "plan/specialise/samples.hpp"

namespace plait {
namespace {

/// Follows each input that decides a shape back to the constants, shapes and segment inputs behind it.
void mark_shape_deciders(Schedule& schedule, size_t input_count) {
  std::vector<bool> needed(schedule.values.size());
  for (auto task = schedule.tasks.rbegin(); task != schedule.tasks.rend(); ++task) {
    task->decides_shape = task->node->on_host;
    for (size_t i = 0; i < task->node->outputs.size(); ++i) {
      if (needed[task->first_output + i]) task->decides_shape = true;
    }
    for (size_t i = 0; i < task->inputs.size(); ++i) {
      const InputUse use = task->node->op->input_use(i);
      if (task->inputs[i] == Schedule::no_slot || use == InputUse::shape_only) continue;
      if (use == InputUse::decides_shape || task->decides_shape) needed[task->inputs[i]] = true;
    }
  }
  schedule.by_value.assign(needed.begin(), needed.begin() + static_cast<ptrdiff_t>(input_count));
}

/// The last join wins: in a DenseNet it is the widest, and the earlier ones become views of its start.
void find_homes(Schedule& schedule) {
  schedule.homes.resize(schedule.values.size());
  for (const Schedule::Task& task : schedule.tasks) {
    if (task.kernel == nullptr || !task.kernel->joined_axis()) continue;
    for (const Schedule::Slot input : task.inputs) schedule.homes[input] = &task;
  }
}

void upload_constants(Schedule& schedule) {
  for (const Schedule::Task& task : schedule.tasks) {
    for (size_t i = 0; task.kernel != nullptr && i < task.inputs.size(); ++i) {
      const Schedule::Slot slot = task.inputs[i];
      if (slot == Schedule::no_slot || !schedule.is_constant(slot) || schedule.residents.contains(slot))
        continue;
      if (task.node->op->input_use(i) != InputUse::elements || task.kernel->has_packed(i)) continue;
      const Tensor& constant = schedule.values[slot]->fact.constant;
      schedule.residents.emplace(slot, schedule.device->upload(constant.data(), constant.bytes()));
    }
  }
}

}  // namespace

Schedule::Schedule(const Part& part, std::span<const Kernel* const> kernels, const Backend* backend)
    : copier(backend != nullptr ? backend->copier() : copy_dense),
      device(backend != nullptr ? backend->device() : nullptr),
      guard(device != nullptr ? wanted_guard() : Guard::none) {
  std::unordered_map<const Value*, Slot> slots;
  const auto slot_of = [&](const Value* value) {
    if (value == nullptr) return no_slot;
    const auto [entry, is_new] = slots.emplace(value, static_cast<Slot>(values.size()));
    if (is_new) values.push_back(value);
    return entry->second;
  };
  for (const Value* input : part.inputs) slot_of(input);
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    tasks.push_back(
        {.node = part.nodes[i], .kernel = kernels[i], .first_output = static_cast<Slot>(values.size())});
    for (const Value* output : part.nodes[i]->outputs) slot_of(output);
  }
  first_constant = static_cast<Slot>(values.size());
  for (Task& task : tasks) {
    for (const Value* input : task.node->inputs) task.inputs.push_back(slot_of(input));
  }
  for (const Value* output : part.outputs) outputs.push_back(slot_of(output));
  mark_shape_deciders(*this, part.inputs.size());
  find_homes(*this);
  if (device != nullptr) upload_constants(*this);
  per_sample = device == nullptr && !by_value.empty() && !by_value[0] && keeps_samples_apart(part);
}

const Schedule::Task* Schedule::producer(Slot slot) const {
  const auto next = std::partition_point(tasks.begin(), tasks.end(),
                                         [&](const Task& task) { return task.first_output <= slot; });
  return next == tasks.begin() || is_constant(slot) ? nullptr : &next[-1];
}

}  // namespace plait
