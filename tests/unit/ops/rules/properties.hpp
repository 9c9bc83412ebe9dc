// Two properties of every operator, checked on one node whose inputs all have known elements. Each function
// throws an Error that shows a counter-example, and returns how many times it could compare something.
#pragma once

#include <random>

#include "graph/graph.hpp"

namespace plait::testing {

using Random = std::mt19937;

/// What the shape rule says of symbolic sizes, such as 2n, holds for the concrete sizes that they stand for.
int check_symbolic_shapes(const Node& node, Random& random);

/// Wherever the operator says that it treats each index of an axis by itself, a range of its aligned inputs
/// gives that range of its output.
int check_axis_use(const Node& node);

/// The node's outputs for these inputs, which have known elements. Throws as its rules and its kernel do.
std::vector<Fact> compute(const Op& op, const std::vector<Fact>& inputs, size_t output_count);

/// A default Fact stands for an omitted input.
std::vector<Fact> input_facts(const Node& node);
std::vector<const Fact*> pointers_to(const std::vector<Fact>& facts);

}  // namespace plait::testing
