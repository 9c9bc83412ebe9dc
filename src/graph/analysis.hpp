// Questions about one node that rewrites, backends and the planner all ask.
#pragma once

#include <unordered_set>

#include "base/function_ref.hpp"
#include "graph/graph.hpp"

namespace plait {

/// True if the node can be computed as soon as shapes are known: it is foldable, and `is_known` holds for
/// each input whose elements it reads. Where its results are also small, that is called shape arithmetic.
bool follows_from_shapes(const Node& node, FunctionRef<bool(size_t input)> is_known);
bool has_small_outputs(const Node& node);

/// Whether an input or an output has a type that only reference kernels know.
bool has_narrow_type(const Node& node);

/// Tells shape arithmetic from other nodes, if it is asked about each in the graph's order.
class ShapeArithmetic {
 public:
  bool includes(const Node& node);

 private:
  std::unordered_set<const Value*> results_;
};

/// For each input of a node, the axis that lines up with an axis of the output; none for an input that all
/// indices share, or that is omitted.
using AlignedAxes = std::vector<std::optional<size_t>>;

/// None unless the node is certain to compute each index along that axis by itself: see Op::axis_use.
std::optional<AlignedAxes> aligned_axes(const Node& node, size_t output_axis);

}  // namespace plait
