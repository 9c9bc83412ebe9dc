#include "plan/specialise/planner.hpp"

#include "base/checked.hpp"
#include "base/memory.hpp"
#include "base/rounding.hpp"
#include "plan/specialise/element_pass.hpp"
#include "plan/specialise/reference_step.hpp"

namespace plait {
namespace {

/// How many Concats deep a value may be computed in place; it bounds the recursion.
constexpr int max_nested_concats = 64;

int64_t bytes_of(DataType type, const Shape& shape) {
  return checked_multiply(element_count(shape), static_cast<int64_t>(size_of(type)));
}

/// Whether every element lies inside the buffer.
bool holds(const Layout& layout, DataType type, const Shape& shape) {
  if (layout.strides.size() != shape.size() || layout.start < 0 || layout.bytes < layout.start) return false;
  if (element_count(shape) == 0) return true;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (layout.strides[axis] < 0) return false;
    span = checked_add(span, checked_multiply(shape[axis] - 1, layout.strides[axis]));
  }
  return bytes_of(type, {span}) <= layout.bytes - layout.start;
}

}  // namespace

void Planner::build() {
  for (const ScheduledNode& scheduled : schedule_.nodes) {
    if (!facts_.is_known(scheduled)) lower(scheduled);
    ++time_;
  }
  close_chain();
  for (size_t i = 0; i < schedule_.outputs.size(); ++i) {
    current_ = schedule_.producer(schedule_.outputs[i]);
    const Place& place = place_of(schedule_.outputs[i]);
    plan_.outputs.push_back({place.type, place.shape});
    plan_.output_bytes =
        checked_add(static_cast<int64_t>(plan_.output_bytes), bytes_of(place.type, place.shape));
    deliver(i, place);
  }
  for (PendingPass& pass : passes_) settle_pass(pass);
  lay_out_arena();
  record_shapes();
}

void Planner::lower(const ScheduledNode& scheduled) {
  current_ = &scheduled;
  node_buffers_.clear();
  node_scratch_bytes_ = 0;
  facts_.gather(scheduled, input_facts_);
  bool empty = true;
  for (size_t i = 0; i < output_count(); ++i) empty = empty && element_count(output_shape(i)) == 0;
  if (empty) {
    for (size_t i = 0; i < output_count(); ++i) output(i, row_major(output_shape(i).size()), Spacing::dense);
  } else if (scheduled.kernel == nullptr || !scheduled.kernel->lower(*this)) {
    lower_without_kernel(*scheduled.node);
  }
}

void Planner::lower_without_kernel(const Node& node) { lower_to_reference(node, *this); }

Place Planner::input(size_t index, const Order& order, Spacing spacing) {
  const Slot slot = current_->inputs[index];
  const Place& original = place_of(slot);
  if (suits(original, order, spacing)) return used(original);
  const Place*& other = slots_[slot].rearranged;
  if (other == nullptr || !suits(*other, order, spacing)) {
    other = &places_.emplace_back(copied(*this, original, order));
  }
  return used(*other);
}

Place Planner::input(size_t index, const Layout& layout) {
  const Place original = input(index);
  const Place place = temporary(original.type, original.shape, layout);
  copy(original, place);
  return place;
}

Place Planner::output(size_t index, const Order& order, Spacing spacing) {
  const Slot slot = current_->first_output + index;
  const Place* reserved = slots_[slot].place;
  if (reserved != nullptr && suits(*reserved, order, spacing)) return used(*reserved);
  return used(make_room(slot, order, spacing, 0));
}

Place Planner::constant(Tensor tensor) {
  const DataType type = tensor.type();
  const Shape shape = tensor.shape();
  return bring_in(add_constant(std::move(tensor)), type, shape);
}

Place Planner::temporary(DataType type, const Shape& shape, const Order& order) {
  return {add_to_arena(bytes_of(type, shape), nullptr), type, shape, strides_in_order(shape, order)};
}

Place Planner::temporary(DataType type, const Shape& shape, const Layout& layout) {
  require<DeviceError>(holds(layout, type, shape),
                       "the device asked for {} bytes with strides {}, which cannot hold {}{}", layout.bytes,
                       layout.strides, type, shape);
  return {{add_to_arena(layout.bytes, layout.owner).buffer, layout.start}, type, shape, layout.strides};
}

void Planner::reserve_scratch(size_t bytes) {
  const auto padded = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), memory_alignment));
  node_scratch_bytes_ = std::max(node_scratch_bytes_, padded);
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, padded);
}

void Planner::emit(std::string_view kernel, double flops, Step step) {
  close_chain();
  if (!passes_.empty()) passes_.back().next_time = std::min(passes_.back().next_time, time_);
  const size_t node = current_ != nullptr ? current_ - schedule_.nodes.data() : Plan::no_node;
  plan_.steps.push_back({std::move(step), node, kernel, flops});
}

void Planner::emit(std::string_view kernel, double flops, LineStep step) {
  const uint32_t written = step.out.address.buffer;
  if (may_extend_chain(step)) {
    std::erase(node_buffers_, step.in.address.buffer);
    chain_->steps.append(std::move(step));
    Plan::Entry& entry = plan_.steps.back();
    entry = {{}, static_cast<size_t>(current_ - schedule_.nodes.data()), "bands", entry.flops + flops};
  } else {
    emit(kernel, flops, Step());
    node_buffers_.push_back(step.in.address.buffer);  // an earlier step of this node may have written it
    chain_ = {BandChain(std::move(step))};
  }
  chain_->scratch_bytes = std::max(chain_->scratch_bytes, node_scratch_bytes_);
  // The first step still reads while the last one writes.
  for (const uint32_t buffer : chain_->reads) allocations_[buffer].last = time_;
  std::erase(node_buffers_, written);
  chain_->reads.insert(chain_->reads.end(), node_buffers_.begin(), node_buffers_.end());
}

void Planner::emit(std::string_view kernel, ElementStep step) {
  if (!passes_.empty() && passes_.back().next_time == SIZE_MAX &&
      ElementPass::may_join(passes_.back().steps, step)) {
    plan_.steps.back() = {{}, static_cast<size_t>(current_ - schedule_.nodes.data()), "elementwise", 0};
  } else {
    emit(kernel, 0, Step());
    passes_.push_back({.entry = plan_.steps.size() - 1});
  }
  passes_.back().steps.push_back(std::move(step));
  passes_.back().last_time = time_;
}

void Planner::settle_pass(PendingPass& pass) {
  const auto is_needed = [&](const Place& result) {
    return plan_.buffers[result.address.buffer].kind != BufferKind::arena ||
           allocations_[result.address.buffer].last >= pass.next_time;
  };
  std::vector<uint32_t> results;
  results.reserve(pass.steps.size());
  for (const ElementStep& step : pass.steps) results.push_back(step.out.address.buffer);
  ElementPass ready(std::move(pass.steps), is_needed);
  // The first step still reads while the last one writes.
  for (const uint32_t buffer : ready.buffers()) {
    allocations_[buffer].last = std::max(allocations_[buffer].last, pass.last_time);
    std::erase(results, buffer);
  }
  for (const uint32_t never_stored : results) allocations_[never_stored].bytes = 0;
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, ready.scratch_bytes());
  plan_.steps[pass.entry].step = std::move(ready);
}

/// In a chain, what a step writes may never reach the arena, so nothing else may read it.
bool Planner::may_extend_chain(const LineStep& step) const {
  if (!chain_ || !chain_->steps.gains_from(step)) return false;
  const Node* writer = schedule_.nodes[plan_.steps.back().node].node;
  return writer == current_->node || writer->output()->only_reader() == current_->node;
}

void Planner::close_chain() {
  if (!chain_) return;
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, chain_->scratch_bytes + chain_->steps.window_bytes());
  plan_.steps.back().step = std::move(chain_->steps).as_step(chain_->scratch_bytes, threads());
  chain_.reset();
}

void Planner::copy(const Place& from, const Place& to) {
  if (from.size() > 0) emit("copy", 0, schedule_.copier(used(from), used(to)));
}

Address Planner::add_buffer(Plan::Buffer buffer, int64_t bytes) {
  plan_.buffers.push_back(buffer);
  allocations_.push_back({.bytes = bytes, .first = time_, .last = time_});
  return {static_cast<uint32_t>(plan_.buffers.size() - 1), 0};
}

Address Planner::add_to_arena(int64_t bytes, const Node* /*owner*/) {
  return add_buffer({BufferKind::arena}, bytes);
}

Plan::Buffer Planner::add_constant(Tensor tensor) {
  plan_.constants.push_back(std::move(tensor));
  return {BufferKind::constant, plan_.constants.size() - 1};
}

Plan::Buffer Planner::source_of(Slot slot) {
  return schedule_.is_input(slot) ? Plan::Buffer{BufferKind::input, slot}
                                  : add_constant(known_elements(facts_[slot]));
}

Place Planner::fetch(Slot slot) { return bring_in(source_of(slot), facts_[slot].type, facts_.shape(slot)); }

Place Planner::bring_in(Plan::Buffer source, DataType type, const Shape& shape) {
  return {add_buffer(source), type, shape, dense_strides(shape)};
}

const Place& Planner::settle(Slot slot, const Place& place) {
  return *(slots_[slot].place = &places_.emplace_back(place));
}

Place Planner::used(const Place& place) {
  allocations_[place.address.buffer].last = time_;
  node_buffers_.push_back(place.address.buffer);
  return place;
}

const Place& Planner::place_of(Slot slot) {
  return has_place(slot) ? *slots_[slot].place : settle(slot, fetch(slot));
}

/// Inside the output of the Concat that reads it, if the strides allow; or else in a buffer of its own.
const Place& Planner::make_room(Slot slot, const Order& order, Spacing spacing, int depth) {
  const Shape shape = facts_.shape(slot);
  const ScheduledNode* concat = schedule_.concats[slot];
  if (concat != nullptr && depth < max_nested_concats && element_count(shape) > 0) {
    const Slot joined = concat->first_output;
    const size_t axis = resolve_axis(concat->kernel->joined_axis().value(), shape.size());
    const Place* whole = slots_[joined].place;
    if (whole != nullptr || would_suit(joined, shape, order, spacing)) {
      if (whole == nullptr) whole = &make_room(joined, order, spacing, depth + 1);
      const Place part = whole->sliced(axis, start_in_concat(slot, axis), shape[axis]);
      if (suits(part, order, spacing)) return settle(slot, part);
    }
  }
  return settle(slot, temporary(facts_[slot].type, shape, order));
}

/// One pass serves all the inputs of a Concat, which may have thousands.
int64_t Planner::start_in_concat(Slot slot, size_t axis) {
  if (slots_[slot].start_in_concat >= 0) return slots_[slot].start_in_concat;
  const ScheduledNode* join = schedule_.concats[slot];
  int64_t start = 0;
  for (const Slot input : join->inputs) {
    if (schedule_.concats[input] == join) slots_[input].start_in_concat = start;
    if (!product(facts_[input].shape).is(0)) start += facts_[input].shape[axis].value();
  }
  return slots_[slot].start_in_concat;
}

bool Planner::would_suit(Slot joined, const Shape& part, const Order& order, Spacing spacing) const {
  return suits({.shape = part, .strides = strides_in_order(facts_.shape(joined), order)}, order, spacing);
}

/// Has the steps write straight into the caller's tensor where a whole buffer holds it; or else copies it.
void Planner::deliver(size_t index, const Place& place) {
  Plan::Buffer& buffer = plan_.buffers[place.address.buffer];
  if (buffer.kind == BufferKind::arena && place.is_dense(row_major(place.rank())) &&
      allocations_[place.address.buffer].bytes == bytes_of(place.type, place.shape)) {
    buffer = {BufferKind::output, index};
    return;
  }
  copy(place, {add_buffer({BufferKind::output, index}), place.type, place.shape, dense_strides(place.shape)});
}

void Planner::lay_out_arena() {
  // What is uploaded lives from the start, wherever it was first asked for.
  std::vector<size_t> order;
  for (const bool from_start : {true, false}) {
    for (size_t i = 0; i < allocations_.size(); ++i) {
      if (plan_.buffers[i].kind == BufferKind::arena && (allocations_[i].first == 0) == from_start) {
        order.push_back(i);
      }
    }
  }
  std::vector<Allocation> in_arena;
  in_arena.reserve(order.size());
  for (const size_t i : order) in_arena.push_back(allocations_[i]);
  plan_.arena_bytes = plan_memory(in_arena);
  plan_.buffer_count = plan_.buffers.size();
  for (size_t i = 0; i < order.size(); ++i) plan_.buffers[order[i]].index = in_arena[i].offset;
}

void Planner::record_shapes() {
  plan_.shape_starts.reserve(schedule_.values.size() + 1);
  plan_.shape_starts.push_back(0);
  for (Slot slot = 0; slot < schedule_.values.size(); ++slot) {
    for (const Dim dim : facts_[slot].shape) plan_.sizes.push_back(dim.value());
    plan_.shape_starts.push_back(static_cast<uint32_t>(plan_.sizes.size()));
  }
}

}  // namespace plait
