// Removes dynamic nodes whose outcome is known at load, so that they cut no plan.
#pragma once

#include "graph/graph.hpp"

namespace plait::passes {

/// Replaces an If on a constant by the nodes of its branch, which go in its place. Returns false for any
/// other node. Throws ModelError if that branch is invalid.
bool inline_branch(Graph& graph, Node& node);

/// Replaces a selection from small constants by its results, or returns false. Old exporters spell a range
/// as NonZero of ones.
bool fold_selection(Graph& graph, Node& node);

}  // namespace plait::passes
