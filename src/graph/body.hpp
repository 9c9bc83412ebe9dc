// Using a graph as the body of a node: following facts through it, and copying it into another graph.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// The fact without its elements and its symbols, which mean nothing in another graph.
Fact outline(const Fact& fact);

/// Makes an outline's shape hold for `other` too. Returns true if it changed.
bool widen(Fact& fact, const Fact& other);

/// Outlines of what the graph returns for inputs with these facts, which are of the types that it takes.
/// Throws ModelError, naming the node, if it cannot run on them.
std::vector<Fact> infer_outputs(const Graph& graph, std::span<const Fact> inputs);

/// Adds the body's nodes to `target`, in front of `before` or at the end, reading `inputs` in place of the
/// body's own. Returns the values of its outputs. Throws as Graph::add_node does.
std::vector<Value*> splice(const Graph& body, std::span<Value* const> inputs, Graph& target,
                           Node* before = nullptr);

}  // namespace plait
