// The second half of specialising: each kernel in turn places its outputs and emits its steps. Layouts are
// settled here, by what each kernel asks of its inputs, so no pass has to rewrite the graph for them.
#include "plan/specialise.hpp"

#include <deque>

#include "base/checked.hpp"
#include "base/memory.hpp"
#include "base/rounding.hpp"
#include "plan/memory_plan.hpp"
#include "plan/reference_step.hpp"
#include "plan/shapes.hpp"

namespace plait {
namespace {

using Slot = Schedule::Slot;
using BufferKind = Plan::Buffer::Kind;

/// How many joins deep a value may be computed in place; it bounds the recursion.
constexpr int max_nested_homes = 64;

bool suits(const Place& place, const Order& order, Spacing spacing) {
  return spacing == Spacing::dense ? place.is_dense(order) : place.row_stride(order).has_value();
}

int64_t bytes_of(DataType type, const Shape& shape) {
  return checked_multiply(element_count(shape), static_cast<int64_t>(size_of(type)));
}

class Planner final : public Lowering {
 public:
  Planner(const Schedule& schedule, std::span<const Tensor> inputs, Plan& plan)
      : schedule_(schedule), facts_(schedule, inputs), plan_(plan), slots_(schedule.values.size()) {
    for (Slot slot = 0; slot < inputs.size(); ++slot)
      settle(slot, dense_in(add_buffer(BufferKind::input, slot), slot));
  }

  void build() {
    for (const Schedule::Task& task : schedule_.tasks) {
      if (!facts_.is_known(task)) lower(task);
      ++time_;
    }
    for (size_t i = 0; i < schedule_.outputs.size(); ++i) deliver(i);
    lay_out_arena();
    record_shapes();
  }

  std::span<const Fact* const> facts() const override { return input_facts_; }
  size_t output_count() const override { return task_->node->outputs.size(); }
  Shape output_shape(size_t index) const override { return facts_.shape(task_->first_output + index); }

  Place input(size_t index) override { return used(place_of(task_->inputs[index])); }

  Place input(size_t index, const Order& order, Spacing spacing) override {
    const Slot slot = task_->inputs[index];
    const Place& original = place_of(slot);
    if (suits(original, order, spacing)) return used(original);
    const Place*& other = slots_[slot].rearranged;
    if (other == nullptr || !suits(*other, order, spacing)) {
      other = &places_.emplace_back(temporary(original.type, original.shape, order));
      copy(original, *other);
    }
    return used(*other);
  }

  Place output(size_t index, const Order& order, Spacing spacing) override {
    const Slot slot = task_->first_output + index;
    const Place* reserved = slots_[slot].place;
    if (reserved != nullptr && suits(*reserved, order, spacing)) return used(*reserved);
    return used(make_room(slot, order, spacing, 0));
  }

  void alias(size_t index, const Place& place) override { settle(task_->first_output + index, place); }

  Place constant(Tensor tensor) override {
    const Shape shape = tensor.shape();
    const Place place{add_buffer(BufferKind::constant, plan_.constants.size()), tensor.type(), shape,
                      dense_strides(shape)};
    plan_.constants.push_back(std::move(tensor));
    return place;
  }

  Place temporary(DataType type, const Shape& shape, const Order& order) override {
    const Address address = add_buffer(BufferKind::arena, 0, bytes_of(type, shape));
    return {address, type, shape, strides_in_order(shape, order)};
  }

  void reserve_scratch(size_t bytes) override {
    const auto padded = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), memory_alignment));
    plan_.scratch_bytes = std::max(plan_.scratch_bytes, padded);
  }

  void emit(std::string_view kernel, double flops, Step step) override {
    const size_t task = task_ != nullptr ? task_ - schedule_.tasks.data() : Plan::no_task;
    plan_.steps.push_back({std::move(step), task, kernel, flops});
  }

  void copy(const Place& from, const Place& to) override {
    if (from.size() > 0) emit("copy", 0, schedule_.copier(used(from), used(to)));
  }

 private:
  struct SlotPlaces {
    const Place* place = nullptr;
    const Place* rearranged = nullptr;  // a copy in the order that a reader asked for
  };

  void lower(const Schedule::Task& task) {
    task_ = &task;
    facts_.gather(task, input_facts_);
    bool empty = true;
    for (size_t i = 0; i < output_count(); ++i) empty = empty && element_count(output_shape(i)) == 0;
    if (empty) {
      for (size_t i = 0; i < output_count(); ++i)
        output(i, row_major(output_shape(i).size()), Spacing::dense);
    } else if (task.kernel == nullptr || !task.kernel->lower(*this)) {
      lower_to_reference(*task.node, *this);
    }
  }

  Address add_buffer(BufferKind kind, size_t index, int64_t bytes = 0) {
    plan_.buffers.push_back({kind, index});
    allocations_.push_back({.bytes = bytes, .first = time_, .last = time_});
    return {static_cast<uint32_t>(plan_.buffers.size() - 1), 0};
  }

  Place dense_in(Address address, Slot slot) const {
    const Shape shape = facts_.shape(slot);
    return {address, facts_[slot].type, shape, dense_strides(shape)};
  }

  const Place& settle(Slot slot, const Place& place) {
    return *(slots_[slot].place = &places_.emplace_back(place));
  }

  /// Keeps its buffer alive through the present node.
  const Place& used(const Place& place) {
    allocations_[place.address.buffer].last = time_;
    return place;  // NOLINT(bugprone-return-const-ref-from-parameter): all places live in places_
  }

  /// A value that has no place yet is one whose elements are known.
  const Place& place_of(Slot slot) {
    if (slots_[slot].place != nullptr) return *slots_[slot].place;
    return settle(slot, constant(known_elements(facts_[slot])));
  }

  /// Inside the output of the join that reads it, if the strides allow; or else in a buffer of its own.
  const Place& make_room(Slot slot, const Order& order, Spacing spacing, int depth) {
    const Shape shape = facts_.shape(slot);
    const Schedule::Home home = schedule_.homes[slot];
    if (home.task != nullptr && depth < max_nested_homes && element_count(shape) > 0) {
      const Slot joined = home.task->first_output;
      const size_t axis = resolve_axis(home.task->kernel->joined_axis().value(), shape.size());
      const Place* whole = slots_[joined].place;
      if (whole != nullptr || would_suit(joined, shape, order, spacing)) {
        if (whole == nullptr) whole = &make_room(joined, order, spacing, depth + 1);
        int64_t start = 0;
        for (size_t i = 0; i < home.input; ++i) start += facts_[home.task->inputs[i]].shape[axis].value();
        const Place part = whole->sliced(axis, start, shape[axis]);
        if (suits(part, order, spacing)) return settle(slot, part);
      }
    }
    return settle(slot, temporary(facts_[slot].type, shape, order));
  }

  bool would_suit(Slot joined, const Shape& part, const Order& order, Spacing spacing) const {
    return suits({.shape = part, .strides = strides_in_order(facts_.shape(joined), order)}, order, spacing);
  }

  /// Has the steps write straight into the caller's tensor where a whole buffer holds it; or else copies it.
  void deliver(size_t index) {
    const Slot slot = schedule_.outputs[index];
    const Place& place = place_of(slot);
    const int64_t bytes = bytes_of(place.type, place.shape);
    plan_.outputs.push_back({place.type, place.shape});
    plan_.output_bytes = checked_add(static_cast<int64_t>(plan_.output_bytes), bytes);
    Plan::Buffer& buffer = plan_.buffers[place.address.buffer];
    if (buffer.kind == BufferKind::arena && allocations_[place.address.buffer].bytes == bytes &&
        place.is_dense(row_major(place.rank()))) {
      buffer = {BufferKind::output, index};
      return;
    }
    task_ = schedule_.producer(slot);
    copy(place, dense_in(add_buffer(BufferKind::output, index), slot));
  }

  void lay_out_arena() {
    std::vector<Allocation> in_arena;
    for (size_t i = 0; i < allocations_.size(); ++i) {
      if (plan_.buffers[i].kind == BufferKind::arena) in_arena.push_back(allocations_[i]);
    }
    plan_.arena_bytes = plan_memory(in_arena);
    plan_.buffer_count = plan_.buffers.size();
    auto next = in_arena.begin();
    for (Plan::Buffer& buffer : plan_.buffers) {
      if (buffer.kind == BufferKind::arena) buffer.index = (next++)->offset;
    }
  }

  void record_shapes() {
    plan_.shape_starts.reserve(schedule_.values.size() + 1);
    plan_.shape_starts.push_back(0);
    for (Slot slot = 0; slot < schedule_.values.size(); ++slot) {
      for (const Dim dim : facts_[slot].shape) plan_.sizes.push_back(dim.value());
      plan_.shape_starts.push_back(static_cast<uint32_t>(plan_.sizes.size()));
    }
  }

  const Schedule& schedule_;
  const ConcreteFacts facts_;
  Plan& plan_;
  std::vector<SlotPlaces> slots_;
  std::deque<Place> places_;
  std::vector<Allocation> allocations_;  // by buffer
  size_t time_ = 0;                      // counts nodes, so all that one node touches is alive together
  const Schedule::Task* task_ = nullptr;
  std::vector<const Fact*> input_facts_;
};

std::shared_ptr<Plan> make_plan(const Schedule& schedule, std::span<const Tensor> inputs) {
  auto plan = std::make_shared<Plan>();
  Planner(schedule, inputs, *plan).build();
  return plan;
}

/// An arena of this size stays in a core's share of L3, and its layers are still wide enough to reuse their
/// weights.
constexpr int64_t cached_arena_bytes = int64_t{8} << 20;

void slice_batch(const Schedule& schedule, const Tensor& input, Plan& plan) {
  Shape shape = input.shape();
  const int64_t batch = shape[0];
  const int64_t slices =
      std::min(batch, ceil_div(static_cast<int64_t>(plan.arena_bytes), cached_arena_bytes));
  if (slices < 2) return;
  plan = {.outputs = std::move(plan.outputs), .output_bytes = plan.output_bytes};
  std::shared_ptr<const Plan> part;
  for (int64_t index = 0, first = 0; index < slices; ++index, first += shape[0]) {
    if (const int64_t count = batch / slices + (index < batch % slices ? 1 : 0); count != shape[0]) {
      shape[0] = count;
      const Tensor samples[] = {Tensor::borrow(input.type(), shape, input.data())};
      part = make_plan(schedule, samples);
      plan.arena_bytes = std::max(plan.arena_bytes, part->arena_bytes);
      plan.scratch_bytes = std::max(plan.scratch_bytes, part->scratch_bytes);
      plan.buffer_count = std::max(plan.buffer_count, part->buffer_count);
    }
    plan.slices.push_back({part, first});
  }
}

}  // namespace

std::shared_ptr<const Plan> specialise(const Schedule& schedule, std::span<const Tensor> inputs) {
  auto plan = make_plan(schedule, inputs);
  if (schedule.per_sample) slice_batch(schedule, inputs[0], *plan);
  plan->signature = Signature(inputs, schedule.by_value);
  return plan;
}

}  // namespace plait
