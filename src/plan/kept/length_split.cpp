#include "plan/kept/length_split.hpp"

#include <ranges>

#include "plan/kept/unplanned.hpp"

namespace plait {
namespace {

struct Dependence {
  bool is_light = false;   ///< the prologue can compute it cheaply
  bool on_length = false;  ///< it changes as the caches grow; unless it is a cache, it is light too
  bool on_inputs = false;  ///< it follows from the elements of an input other than the mask
};

bool reads_elements(const ScheduledNode& scheduled, size_t index) {
  return slot_of_input(scheduled, index) && scheduled.node->op->input_use(index) != InputUse::shape_only;
}

std::ranges::iota_view<size_t, size_t> output_slots(const ScheduledNode& scheduled) {
  return {scheduled.first_output, scheduled.first_output + scheduled.node->outputs.size()};
}

/// Floats that come from the tokens are where the heavy work begins. But a table that was cut to the cache's
/// length is looked up in the prologue too, since the result has a steady shape and the table has not.
Dependence dependence_of(const ScheduledNode& scheduled, std::span<const Dependence> known) {
  Dependence result{.is_light = can_compute_unplanned(*scheduled.node)};
  for (size_t i = 0; i < scheduled.inputs.size(); ++i) {
    if (!slot_of_input(scheduled, i)) continue;
    const Dependence& input = known[scheduled.inputs[i]];
    result.on_length = result.on_length || input.on_length;
    if (!reads_elements(scheduled, i)) continue;
    result.is_light = result.is_light && input.is_light;
    result.on_inputs = result.on_inputs || input.on_inputs;
  }
  const bool starts_heavy_work =
      result.on_inputs && !result.on_length && is_floating(scheduled.node->output()->fact.type);
  return result.is_light && !starts_heavy_work ? result : Dependence();
}

/// By slot.
std::vector<Dependence> find_dependences(const Schedule& whole, const JoinedCaches& caches,
                                         std::optional<size_t> mask) {
  std::vector<Dependence> known(whole.values.size());
  for (Schedule::Slot slot = 0; slot < known.size(); ++slot) {
    const Value& value = *whole.values[slot];
    if (caches.holds(slot) || slot == mask) {
      known[slot] = {.is_light = slot == mask, .on_length = true};
    } else if (whole.is_input(slot)) {
      known[slot] = {.is_light = !is_floating(value.fact.type), .on_inputs = true};
    } else {
      // A weight that a kernel has packed is a constant no more.
      known[slot].is_light = whole.is_constant(slot) && value.is_constant();
    }
  }
  for (const ScheduledNode& scheduled : whole.nodes) {
    if (caches.holds(scheduled.first_output)) continue;
    const Dependence dependence = dependence_of(scheduled, known);
    for (const size_t slot : output_slots(scheduled)) known[slot] = dependence;
  }
  return known;
}

/// Marks the nodes of the trunk. Returns by slot whether it reads the value.
std::vector<bool> mark_trunk(const Schedule& whole, const JoinedCaches& caches,
                             std::span<const Dependence> known, std::vector<bool>& in_trunk) {
  std::vector<bool> is_read(whole.values.size());
  for (const Schedule::Slot slot : whole.outputs) is_read[slot] = !caches.holds(slot);
  for (size_t pair = 0; pair < caches.parts().size(); ++pair) is_read[caches.fresh(pair)] = true;
  for (const ScheduledNode* attention : caches.attentions()) {
    in_trunk[attention - whole.nodes.data()] = true;
    is_read[attention->inputs[DotProductAttention::queries]] = true;
  }
  for (size_t i = whole.nodes.size(); i-- > 0;) {
    const ScheduledNode& scheduled = whole.nodes[i];
    if (in_trunk[i] || known[scheduled.first_output].on_length) continue;
    in_trunk[i] = std::ranges::any_of(output_slots(scheduled), [&](size_t slot) { return is_read[slot]; });
    for (const Schedule::Slot slot : scheduled.inputs) {
      if (in_trunk[i] && slot != Schedule::no_slot) is_read[slot] = true;
    }
  }
  return is_read;
}

/// Marks the nodes that compute the wanted values, by slot, and those that decide shapes. False if the
/// prologue cannot compute one.
bool mark_prologue(const Schedule& whole, const JoinedCaches& caches, std::vector<bool> is_wanted,
                   std::vector<bool>& in_prologue) {
  for (size_t i = whole.nodes.size(); i-- > 0;) {
    const ScheduledNode& scheduled = whole.nodes[i];
    in_prologue[i] =
        scheduled.decides_shape ||
        std::ranges::any_of(output_slots(scheduled), [&](size_t slot) { return is_wanted[slot]; });
    if (!in_prologue[i]) continue;
    if (!can_compute_unplanned(*scheduled.node)) return false;
    for (size_t index = 0; index < scheduled.inputs.size(); ++index) {
      if (reads_elements(scheduled, index)) is_wanted[scheduled.inputs[index]] = true;
    }
  }
  for (Schedule::Slot slot = 0; slot < is_wanted.size(); ++slot) {
    const bool is_packed = whole.is_constant(slot) && !whole.values[slot]->is_constant();
    if (is_wanted[slot] && (caches.holds(slot) || is_packed)) return false;
  }
  return true;
}

}  // namespace

std::optional<LengthSplit> LengthSplit::make(const Schedule& whole, const JoinedCaches& caches,
                                             std::optional<size_t> mask) {
  LengthSplit split{std::vector<bool>(whole.nodes.size()), std::vector<bool>(whole.nodes.size())};
  const std::vector<Dependence> known = find_dependences(whole, caches, mask);
  const std::vector<bool> is_read = mark_trunk(whole, caches, known, split.in_trunk);
  std::vector<bool> is_wanted(whole.values.size());
  for (Schedule::Slot slot = 0; slot < is_read.size(); ++slot) {
    is_wanted[slot] = is_read[slot] && known[slot].on_length;
    if (is_wanted[slot]) split.border.push_back(slot);
  }
  for (const ScheduledNode* attention : caches.attentions()) {
    for (size_t index = DotProductAttention::mask; index < attention->inputs.size(); ++index) {
      if (const auto slot = slot_of_input(*attention, index)) is_wanted[*slot] = true;
    }
  }
  if (!mark_prologue(whole, caches, std::move(is_wanted), split.in_prologue)) return std::nullopt;
  return split;
}

}  // namespace plait
