#include "plan/kept/joined_caches.hpp"

#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"

namespace plait {
namespace {

/// Bounds the heads and their size, so that the floats of a token cannot overflow.
constexpr int64_t largest_cache_axis = 1 << 20;

bool swaps_last_axes(const Transpose& transpose) {
  const Axes& order = transpose.perm;
  const auto rank = std::ssize(order);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (order[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis)) return false;
  }
  return rank > 2;
}

/// Whether the Slice is one of [batch, heads, copies, tokens, size] that takes some of the copies.
bool slices_copies(const Node& slice) {
  return slice.input(0)->fact.rank() == 5 && slice.input(3) != nullptr && slice.input(4) == nullptr &&
         slice.input(3)->fact.known_integers() == std::vector<int64_t>{2};
}

}  // namespace

std::optional<JoinedCaches> JoinedCaches::find(const Schedule& whole, std::span<const CachePair> pairs) {
  JoinedCaches caches;
  caches.members_.resize(whole.values.size());
  for (const CachePair& pair : pairs) {
    if (!caches.add_pair(whole, pair)) return std::nullopt;
  }
  for (const ScheduledNode& scheduled : whole.nodes) {
    if (!caches.add_reader(whole, scheduled)) return std::nullopt;
  }
  std::vector<bool> is_read(pairs.size());
  for (const ScheduledNode* attention : caches.attentions_) {
    for (const size_t index : {DotProductAttention::keys, DotProductAttention::values})
      is_read[caches.pair_of(attention->inputs[index])] = true;
  }
  // Only an attention appends to a cache, and only a present is left out of a run's results.
  const auto returned = std::ranges::count_if(whole.outputs, [&](Slot slot) { return caches.holds(slot); });
  if (returned != std::ssize(pairs) || std::ranges::count(is_read, false) > 0) return std::nullopt;
  return caches;
}

bool JoinedCaches::add_pair(const Schedule& whole, const CachePair& pair) {
  const Fact& past = whole.values[pair.input]->fact;
  const Slot present = whole.outputs[pair.output];
  const ScheduledNode* join = whole.producer(present);
  const auto* concat = join != nullptr ? join->node->op->as<Concat>() : nullptr;
  if (concat == nullptr || (concat->axis != 2 && concat->axis != -2) || join->inputs.size() != 2 ||
      join->inputs[0] != pair.input)
    return false;
  const auto is_fixed = [](Dim size) {
    return size.is_constant() && size.value() > 0 && size.value() <= largest_cache_axis;
  };
  if (past.type != DataType::float32 || past.rank() != 4 || !is_fixed(past.shape[1]) ||
      !is_fixed(past.shape[3]))
    return false;
  members_[pair.input] = {.pair = parts_.size(), .is_past = true};
  members_[present] = {.pair = parts_.size()};
  joins_.push_back(join);
  parts_.push_back({token_floats_, past.shape[1].value(), past.shape[3].value()});
  token_floats_ += parts_.back().heads * parts_.back().size;
  return true;
}

bool JoinedCaches::add_reader(const Schedule& whole, const ScheduledNode& scheduled) {
  const Op& op = *scheduled.node->op;
  const auto reads_cache = [&](size_t index) {
    return slot_of_input(scheduled, index) && holds(scheduled.inputs[index]) &&
           op.input_use(index) != InputUse::shape_only;
  };
  size_t count = 0;
  for (size_t index = 0; index < scheduled.inputs.size(); ++index) count += reads_cache(index) ? 1 : 0;
  if (count == 0) return true;
  if (op.as<DotProductAttention>() != nullptr) {
    return count == 2 && reads_cache(DotProductAttention::keys) && reads_cache(DotProductAttention::values) &&
           add_attention(scheduled);
  }
  if (count > 1 || !reads_cache(0)) return false;
  Member member = members_[scheduled.inputs[0]].value();
  if (member.is_past) return &scheduled == joins_[member.pair];
  if (const auto* transpose = op.as<Transpose>()) {
    if (!swaps_last_axes(*transpose)) return false;
    member.is_swapped = !member.is_swapped;
  } else if (op.as<Reshape>() != nullptr || op.as<Expand>() != nullptr ||
             (op.as<Slice>() != nullptr && slices_copies(*scheduled.node))) {
    views_.push_back(&scheduled);
  } else {
    return false;
  }
  members_[scheduled.first_output] = member;
  return !whole.values[scheduled.first_output]->is_output;
}

bool JoinedCaches::add_attention(const ScheduledNode& scheduled) {
  const Member keys = members_[scheduled.inputs[DotProductAttention::keys]].value(),
               values = members_[scheduled.inputs[DotProductAttention::values]].value();
  attentions_.push_back(&scheduled);
  return keys.is_swapped && !values.is_swapped && !values.is_past &&
         parts_[keys.pair].heads == parts_[values.pair].heads;
}

bool JoinedCaches::fit(std::span<const TensorView> tensors, int64_t batch, int64_t steps) const {
  for (size_t pair = 0; pair < parts_.size(); ++pair) {
    if (tensors[fresh(pair)].shape != Shape{batch, parts_[pair].heads, steps, parts_[pair].size})
      return false;
  }
  return std::ranges::all_of(views_, [&](const auto* view) { return view_fits(*view, tensors, batch); }) &&
         std::ranges::all_of(
             attentions_, [&](const auto* attention) { return attention_fits(*attention, tensors, batch); });
}

/// Before the view, the leading axes count through samples, then heads, then copies of a head. That stays so
/// if it keeps the last two axes, and any other that it stretches or cuts lies among the copies.
bool JoinedCaches::view_fits(const ScheduledNode& view, std::span<const TensorView> tensors,
                             int64_t batch) const {
  const Shape &before = tensors[view.inputs[0]].shape, &after = tensors[view.first_output].shape;
  const auto last_two = [](const Shape& shape) { return shape.slice(shape.size() - 2, shape.size()); };
  if (after.size() < 3 || element_count(after) == 0 || last_two(before) != last_two(after)) return false;
  if (view.node->op->as<Reshape>() != nullptr || before == after) return true;
  const size_t changed = std::ranges::mismatch(before, after).in1 - before.begin();
  return before.size() == after.size() &&
         element_count(before.slice(0, changed)) % (batch * parts_[pair_of(view.inputs[0])].heads) == 0;
}

bool JoinedCaches::attention_fits(const ScheduledNode& attention, std::span<const TensorView> tensors,
                                  int64_t batch) const {
  using Input = DotProductAttention::Input;
  const auto shape_of = [&](size_t index) -> const Shape& { return tensors[attention.inputs[index]].shape; };
  for (const size_t index : {Input::queries, Input::keys, Input::values}) {
    if (shape_of(index).size() != 4 || shape_of(index)[0] != batch) return false;
  }
  const Shape &queries = shape_of(Input::queries), &values = shape_of(Input::values);
  if (slot_of_input(attention, Input::mask) &&
      (shape_of(Input::mask).empty() || shape_of(Input::mask).back() != values[2]))
    return false;
  return element_count(queries) > 0 &&
         tensors[attention.first_output].shape == Shape{batch, queries[1], queries[2], values[3]};
}

}  // namespace plait
