// Graphs written as formulas, and a check that optimising one keeps its values.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "graph/graph.hpp"
#include "ops/support/attributes.hpp"

namespace plait::testing {

using List = std::vector<int64_t>;
using Settings = std::vector<std::pair<std::string, Attribute>>;

/// An input's size that may change from run to run.
inline constexpr Dim varying = Dim::unknown();

/// The outputs by the reference kernels, for seeded random inputs whose varying sizes are all `size`.
std::vector<Tensor> run(const Graph& graph, int64_t size);

/// Optimises the graph, expects the same outputs as before at each size, and returns it as text.
std::string optimize_and_compare(Graph& graph, const List& sizes = {1, 3});

class Pass : public ::testing::Test {
 protected:
  Value* input(const std::string& name, const Dims& shape, DataType type = DataType::float32);
  Value* number(float value, const Shape& shape = {});
  Value* index(int64_t value);
  Value* list(const List& values);
  /// Random, from 0.5 to 1.5.
  Value* weights(const Shape& shape);
  Value* op(std::string_view type, std::vector<Value*> inputs, const Settings& settings = {});

  Value* add(Value* a, Value* b) { return op("Add", {a, b}); }
  Value* mul(Value* a, Value* b) { return op("Mul", {a, b}); }
  Value* div(Value* a, Value* b) { return op("Div", {a, b}); }
  Value* add(Value* a, float b) { return add(a, number(b)); }
  Value* mul(Value* a, float b) { return mul(a, number(b)); }
  Value* div(Value* a, float b) { return div(a, number(b)); }

  /// With these outputs, by `optimize_and_compare`.
  std::string optimized(const std::vector<Value*>& outputs, const List& sizes = {1, 3});
  /// Whether optimising keeps the operators as they are.
  bool is_left_alone(const std::vector<Value*>& outputs);

  Graph graph;
  std::mt19937 random{1};
};

/// How many nodes have this operator.
size_t count(const Graph& graph, std::string_view op_name);

}  // namespace plait::testing
