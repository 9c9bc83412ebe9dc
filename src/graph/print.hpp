// A graph as text, for tests and debugging.
#pragma once

#include <string>

#include "graph/graph.hpp"

namespace plait {

/// A line per node, such as "%1 = Reshape(%0, [0, -1])", then "return %1". Results are numbered in order, so
/// equal graphs print alike whatever their history. Inputs go by name, and constants by their elements if
/// they are few. With `facts`, each line ends with its results' types and shapes.
std::string to_string(const Graph& graph, bool facts = false);

}  // namespace plait
