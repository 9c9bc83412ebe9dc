// The second half of specialising: each kernel in turn places its outputs and emits its steps. Layouts are
// settled here, by what each kernel asks of its inputs, so no pass has to rewrite the graph for them.
#pragma once

#include <deque>

#include "plan/specialise/bands.hpp"
#include "plan/specialise/memory_plan.hpp"
#include "plan/specialise/plan.hpp"
#include "plan/specialise/shapes.hpp"

namespace plait {

/// Plans for the CPU. A device differs in how tensors come and go: see DevicePlanner.
class Planner : public Lowering {
 public:
  Planner(const Schedule& schedule, std::span<const Tensor> inputs, Plan& plan)
      : schedule_(schedule), facts_(schedule, inputs), plan_(plan), slots_(schedule.values.size()) {}

  void build();

  std::span<const Fact* const> facts() const override { return input_facts_; }
  size_t output_count() const override { return current_->node->outputs.size(); }
  Shape output_shape(size_t index) const override { return facts_.shape(current_->first_output + index); }
  int64_t threads() const override { return plan_.threads; }
  Place input(size_t index) override { return used(place_of(current_->inputs[index])); }
  Place input(size_t index, const Order& order, Spacing spacing) override;
  Place input(size_t index, const Layout& layout) override;
  Place output(size_t index, const Order& order, Spacing spacing) override;
  void alias(size_t index, const Place& place) override { settle(current_->first_output + index, place); }
  Place constant(Tensor tensor) override;
  Place temporary(DataType type, const Shape& shape, const Order& order) override;
  Place temporary(DataType type, const Shape& shape, const Layout& layout) override;
  void reserve_scratch(size_t bytes) override;
  void emit(std::string_view kernel, double flops, Step step) override;
  void emit(std::string_view kernel, double flops, LineStep step) override;
  void emit(std::string_view kernel, ElementStep step) override;
  void copy(const Place& from, const Place& to) override;

 protected:
  using Slot = Schedule::Slot;
  using BufferKind = Plan::Buffer::Kind;

  /// Where steps find an input, or a value whose elements are known.
  virtual Place fetch(Slot slot);
  /// Where they find a dense tensor of the host's.
  virtual Place bring_in(Plan::Buffer source, DataType type, const Shape& shape);
  /// Gets the elements at `place` into one of the caller's tensors.
  virtual void deliver(size_t index, const Place& place);
  virtual void lower_without_kernel(const Node& node);
  /// Room in the arena, from now until its last use.
  virtual Address add_to_arena(int64_t bytes, const Node* owner);

  /// Which of the host's tensors holds an input, or a value whose elements are known.
  Plan::Buffer source_of(Slot slot);
  Address add_buffer(Plan::Buffer buffer, int64_t bytes = 0);
  /// Keeps its buffer alive through the present node.
  Place used(const Place& place);
  bool has_place(Slot slot) const { return slots_[slot].place != nullptr; }

  const Schedule& schedule_;
  const ConcreteFacts facts_;
  Plan& plan_;
  std::vector<Allocation> allocations_;  // by buffer
  const ScheduledNode* current_ = nullptr;

 private:
  struct SlotPlaces {
    const Place* place = nullptr;
    const Place* rearranged = nullptr;  // a copy in the order that a reader asked for
    int64_t start_in_concat = -1;       // along the axis of the Concat; -1 until it is needed
  };

  /// The steps at the end of the plan that will share its last entry.
  struct OpenChain {
    BandChain steps;
    size_t scratch_bytes = 0;
    std::vector<uint32_t> reads;  // buffers, but for those between its steps
  };

  /// Element-wise steps that share an entry. Which results they store is known only at the end.
  struct PendingPass {
    std::vector<ElementStep> steps;
    size_t entry = 0;
    size_t last_time = 0;         // of its last step
    size_t next_time = SIZE_MAX;  // of the step after it, once there is one
  };

  void lower(const ScheduledNode& scheduled);
  bool may_extend_chain(const LineStep& step) const;
  void close_chain();
  void settle_pass(PendingPass& pass);
  Plan::Buffer add_constant(Tensor tensor);
  const Place& settle(Slot slot, const Place& place);
  const Place& place_of(Slot slot);
  const Place& make_room(Slot slot, const Order& order, Spacing spacing, int depth);
  int64_t start_in_concat(Slot slot, size_t axis);
  bool would_suit(Slot joined, const Shape& part, const Order& order, Spacing spacing) const;
  void lay_out_arena();
  void record_shapes();

  std::vector<SlotPlaces> slots_;
  std::deque<Place> places_;
  size_t time_ = 0;  // counts nodes, so all that one node touches is alive together
  std::vector<const Fact*> input_facts_;
  std::vector<uint32_t> node_buffers_;  // the buffers that the present node has asked for
  size_t node_scratch_bytes_ = 0;
  std::optional<OpenChain> chain_;
  std::vector<PendingPass> passes_;
};

}  // namespace plait
