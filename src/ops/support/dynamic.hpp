// Operators whose results no plan can size: control flow, sequences, optionals, strings, maps, and selections
// such as NonZero. They take whole values and allocate their own results, between the segments of a run.
#pragma once

#include "graph/graph.hpp"
#include "ops/registry.hpp"

namespace plait {

/// What the planner lends a node while it runs.
class Runner {
 public:
  /// Runs one of the node's bodies, after checking that the run should go on. The outputs may share elements
  /// with anything, so they are only for reading.
  virtual void run_body(size_t index, std::span<const Tensor> inputs, std::span<Tensor> outputs) = 0;
  /// One of the node's bodies as it was compiled; null if its shapes are invalid, so that it can only fail.
  virtual const Graph* body(size_t index) const = 0;
  /// What the rest of the graph relies on.
  virtual const Fact& output_fact(size_t index) const = 0;

 protected:
  ~Runner() = default;
};

struct DynamicArguments {
  std::span<const Tensor> inputs;  ///< aligned; null if omitted, or an optional that holds nothing
  std::span<Tensor> outputs;       ///< to be set; they may share the inputs' elements
  Runner* runner = nullptr;        ///< only control flow may count on it

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  bool wants(size_t index) const { return index < outputs.size(); }
  const Tensor& input(size_t index) const { return inputs[index]; }
  Tensor& output(size_t index = 0) const { return outputs[index]; }
};

/// Its shape rule runs at load alone, and also on inputs without a rank. So `run` checks the shapes itself.
class DynamicOp : public Op {
 public:
  /// Throws Invalid; the caller adds the node's name.
  virtual void run(const DynamicArguments& node) const = 0;

  bool is_dynamic() const final { return true; }
  /// A body may hold random or custom operators.
  bool is_pure() const final { return false; }
  bool has_reference_kernel() const final { return false; }
  Continuity continuity() const override { return Continuity::sensitive; }
  void compute(const Arguments& node) const final;
};

inline const DynamicOp* as_dynamic(const Op& op) {
  return op.is_dynamic() ? static_cast<const DynamicOp*>(&op) : nullptr;
}

/// Optional with no input, which holds nothing of this type.
OpPtr make_empty_optional(DataType type, ValueKind content);
/// Identity for a sequence or an optional.
OpPtr make_container_identity();

/// Checks that those of the inputs from `first` on that are present are plain tensors.
void require_tensors(const Inference& node, size_t first, size_t count = SIZE_MAX);

/// The one element of a tensor of any type, cast to int64. Throws Invalid if it has another number.
int64_t only_integer(const Tensor& tensor, std::string_view what);

/// `count` positions of an axis from `start` on, as a tensor of that shape. If they lie together, it shares
/// them and keeps `source` alive.
Tensor slice_of(const Tensor& source, size_t axis, int64_t start, int64_t count, const Shape& shape);

/// Copies `part`, which has `count` positions of the axis, into `target` from `start` on. Strings still point
/// to the part's text.
void copy_into(const Tensor& target, size_t axis, int64_t start, int64_t count, const Tensor& part);

}  // namespace plait
