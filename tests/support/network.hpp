// A graph under construction, with a seeded source of random choices and a tensor for each input.
#pragma once

#include <initializer_list>
#include <random>

#include "graph/graph.hpp"
#include "ops/support/attributes.hpp"

namespace plait::testing {

using List = std::vector<int64_t>;
using Settings = std::vector<std::pair<std::string, Attribute>>;

inline List to_list(const Shape& shape) { return {shape.begin(), shape.end()}; }

class Network {
 public:
  explicit Network(unsigned seed = 1) : random(seed) {}

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }
  List permutation(size_t rank);
  /// Floats are uniform between the bounds; other types get random bytes.
  Tensor tensor(const Shape& shape, float low = -2, float high = 2, DataType type = DataType::float32);

  /// Where `dims` is given, it stands in the graph for the tensor's own shape.
  Value* input(const Tensor& fed, const std::optional<Dims>& dims = std::nullopt);
  Value* input(const Shape& shape) { return input(tensor(shape)); }
  /// A constant that is borrowed and misaligned, as those in a model's file are.
  Value* constant(const Tensor& elements);
  Value* constant(const Shape& shape, float low, float high) { return constant(tensor(shape, low, high)); }
  /// So scaled that a sum of `depth` products is about as large as its inputs.
  Value* weights(const Shape& shape, int64_t depth);
  Value* number(float value);
  Value* list(const List& values);

  /// Nodes are named for their operator and position, as in "Conv0".
  Node* node(std::string_view type, std::vector<Value*> inputs, const Settings& settings, size_t outputs);
  Value* op(std::string_view type, std::vector<Value*> inputs, const Settings& settings = {});
  Value* transpose(Value* x, const List& axes);
  Value* reshape(Value* x, const List& shape);
  Value* slice(Value* x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  Value* concat(std::vector<Value*> parts, int64_t axis);
  /// Of images, padded so that they keep their size.
  Value* conv(Value* x, int64_t filters, int64_t kernel = 1);
  Value* dense(Value* x, int64_t columns);
  void output(Value* value) { graph.add_output(value); }

  Graph graph;
  std::vector<Tensor> inputs;
  std::mt19937 random;
};

}  // namespace plait::testing
