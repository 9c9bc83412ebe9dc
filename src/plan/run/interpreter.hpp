// Runs a graph that no one plan covers: its segments and dynamic nodes in turn, with the values between them
// held by handle until their last use.
#pragma once

#include "plan/run/dynamic_kernel.hpp"
#include "plan/run/segment.hpp"

namespace plait {

class Interpreter {
 public:
  /// The graph's constants are the program's own by now.
  explicit Interpreter(const Graph& graph);

  /// In the order in which they run; then `finish`.
  void add(std::unique_ptr<Segment> segment);
  void add(const DynamicKernel& kernel);
  void finish(std::span<const Value* const> outputs);

  /// The outputs may share elements with the inputs, the constants and each other.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;
  /// As Program::run: the outputs share nothing, and some may be there already.
  void run_for_caller(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;

 private:
  /// Where a run holds a value. The first holds nothing, for omitted inputs.
  using Slot = uint32_t;

  struct Item {
    std::unique_ptr<Segment> segment;
    const DynamicKernel* dynamic = nullptr;  // if it is no segment
    std::vector<Slot> inputs;
    Slot first_output = 0, output_count = 0;
    std::vector<Slot> last_uses;
  };

  /// A place for each slot, and behind those for the inputs of an item, which spares them an allocation.
  std::vector<Tensor> starting_values(std::span<const Tensor> inputs) const;
  void run_items(std::span<Tensor> values, RunContext& context) const;
  Slot slot_of(const Value* value);
  template <class Values>
  Item& add_item(const Values& inputs, const Values& outputs);

  std::vector<Item> items_;
  std::vector<Slot> slots_;                      // by the value's id; 0 if it has none yet
  std::vector<std::pair<size_t, Slot>> inputs_;  // the position and slot of each graph input that is read
  std::vector<std::pair<Tensor, Slot>> constants_;
  std::vector<Slot> outputs_;
  std::vector<bool> is_planned_;  // by slot: a segment computes it
  Slot slot_count_ = 1;
  size_t most_inputs_ = 0;
};

}  // namespace plait
