// Control flow: operators that hold graphs. A body reads nothing from outer scopes: what it needs from there
// is a captured input of the node, and has the same position among the body's inputs.
#pragma once

#include "ops/support/dynamic.hpp"

namespace plait {

/// Exports stay below 10. It bounds every recursion over bodies.
inline constexpr size_t max_nesting = 32;

class Flow : public DynamicOp {
 public:
  using Facts = std::vector<Fact>;

  /// What holds for a body's inputs whenever it runs. Only captured ones may be constants. The reader asks
  /// before there is a body; the answer is then all that holds for any body.
  virtual Facts body_inputs(std::span<const Fact* const> inputs) const = 0;

  /// For when the bodies are compiled. The copy still runs, but lets go of their weights and infers nothing.
  virtual OpPtr without_bodies() const = 0;

  /// Their shapes may be invalid, as long as they do not run: see Graph::defer_shape_errors.
  const std::vector<std::shared_ptr<const Graph>>& bodies() const { return bodies_; }
  void add_body(Graph body);

  size_t first_capture = 0;

 protected:
  /// Outlines of the first `count` inputs; the captured ones keep their constants.
  Facts outlines(std::span<const Fact* const> inputs, size_t count) const;
  /// None if the body cannot run on these.
  std::optional<Facts> try_body(size_t index, const Facts& inputs) const;
  const Fact& body_output(size_t index, size_t body = 0) const;

  template <class Self>
  static OpPtr strip(const Self& self) {
    auto copy = std::make_shared<Self>(self);
    static_cast<Flow&>(*copy).bodies_.clear();
    return copy;
  }

  /// The most Loops that lie one inside another in the bodies.
  size_t inner_loops() const { return inner_loops_; }

 private:
  std::vector<std::shared_ptr<const Graph>> bodies_;
  size_t inner_loops_ = 0;
};

inline const Flow* as_flow(const Op& op) {
  return op.is_dynamic() ? dynamic_cast<const Flow*>(&op) : nullptr;
}

#define PLAIT_FLOW_RULES                                                 \
  std::string_view name() const override;                                \
  void infer_types(const Inference& node) const override;                \
  void infer_shapes(const Inference& node) const override;               \
  void run(const DynamicArguments& node) const override;                 \
  Facts body_inputs(std::span<const Fact* const> inputs) const override; \
  OpPtr without_bodies() const override

/// Inputs: the condition, captures. Bodies: then, else.
struct If final : Flow {
  PLAIT_FLOW_RULES;

  /// The body that runs, if the condition is known.
  static std::optional<size_t> taken_branch(const Fact& condition);
};

/// Inputs: the most iterations or null, the condition, carried values, captures. The body takes the number of
/// the iteration in place of the first, and gives the condition, the carried values, and those to stack.
struct Loop final : Flow {
  PLAIT_FLOW_RULES;

  static constexpr size_t first_carried = 2;
  size_t carried_count() const { return first_capture - first_carried; }

  bool obeys_condition = true;
  Shape iteration_shape;  ///< some bodies declare a list of one

 private:
  /// The body's inputs, and its outputs unless it cannot run.
  std::pair<Facts, std::optional<Facts>> settle(std::span<const Fact* const> inputs) const;
};

/// Inputs: states, tensors to scan, captures. The body takes a slice of each of those tensors, and gives the
/// states and the values to stack.
struct Scan final : Flow {
  PLAIT_FLOW_RULES;

  struct Axis {
    int64_t axis = 0;
    bool reverse = false;
  };
  size_t state_count() const { return first_capture - scanned.size(); }

  std::vector<Axis> scanned, stacked;
  /// The form of opset 8. Every state and scanned tensor has a batch axis in front, which `Axis` does not
  /// count, and a last input, perhaps null, gives each sample's length.
  bool batched = false;
};

/// Inputs: a sequence, more sequences or tensors, captures. The body takes one item of each of those
/// sequences.
struct SequenceMap final : Flow {
  PLAIT_FLOW_RULES;
};

}  // namespace plait
