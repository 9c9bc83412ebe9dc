// The few nodes that follow from a cache's length, such as masks, positions and a relative bias. Their shapes
// change with every token, so they run without a plan, on their reference kernels.
#pragma once

#include "plan/specialise/schedule.hpp"
#include "tensor/reused_memory.hpp"

namespace plait {

/// It knows the shape of every value of a graph, and the elements of some. From one run to the next it visits
/// only the nodes whose inputs have changed, and reuses their memory. It serves one run at a time.
class Prologue {
 public:
  /// How many tokens the caches hold after the run, and how many they may.
  struct Growth {
    int64_t length, capacity;
  };

  /// `is_computed` tells by node whether its elements are wanted. Both arguments must outlive it.
  Prologue(const Schedule& whole, const std::vector<bool>& is_computed);

  /// `inputs` follow the graph's, and need no data if no computed node reads it. Throws InputError, naming
  /// the node, if shapes or values do not fit.
  void run(std::span<const TensorView> inputs, Growth growth);

  /// By slot. Only inputs, constants and the results of computed nodes have data.
  std::span<const TensorView> tensors() const { return tensors_; }

 private:
  using Slot = Schedule::Slot;

  /// How a value differs from what it was in the last run. A new shape implies new elements.
  enum class Change : uint8_t { none, elements, shape };

  Change change_of_inputs(const ScheduledNode& scheduled, bool is_computed) const;
  void infer(const ScheduledNode& scheduled);
  void compute(const ScheduledNode& scheduled, Growth growth);
  /// Lets the shape rules see the elements of a value, if it decides a shape.
  void show_elements(Slot slot);

  const Schedule& whole_;
  const std::vector<bool>& is_computed_;
  std::vector<bool> decides_shape_;  // by slot, as are the next four
  std::vector<TensorView> tensors_;
  std::vector<Fact> facts_;
  std::vector<ReusedMemory> rooms_;
  std::vector<Change> changes_;
  bool is_complete_ = false;  // the last run came to its end

  // Kept for their room.
  std::vector<const Fact*> input_facts_;
  std::vector<TensorView> arguments_;
};

}  // namespace plait
