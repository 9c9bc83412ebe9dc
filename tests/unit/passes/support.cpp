#include "unit/passes/support.hpp"

#include <cmath>
#include <cstring>

#include "graph/constants.hpp"
#include "graph/print.hpp"
#include "ops/registry.hpp"
#include "passes/optimize.hpp"

namespace plait::testing {
namespace {

Tensor random_tensor(DataType type, const Shape& shape, std::mt19937& random, float low, float high) {
  Tensor tensor(type, shape);
  for (size_t i = 0; i < tensor.size(); ++i) {
    if (type == DataType::float32) {
      tensor.values<float>()[i] = std::uniform_real_distribution<float>(low, high)(random);
    } else if (type == DataType::boolean) {
      tensor.values<bool>()[i] = random() % 2 == 0;
    } else {
      tensor.values<int64_t>()[i] = random() % 2 == 0 ? 0 : 1;
    }
  }
  return tensor;
}

void expect_close(const Tensor& found, const Tensor& expected) {
  ASSERT_EQ(to_string(Fact::of(found)), to_string(Fact::of(expected)));
  if (found.type() != DataType::float32) {
    EXPECT_EQ(std::memcmp(found.data(), expected.data(), found.bytes()), 0);
    return;
  }
  for (size_t i = 0; i < found.size(); ++i) {
    const float a = found.values<float>()[i], b = expected.values<float>()[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ASSERT_NEAR(a, b, 2e-5 * (1 + std::abs(b))) << "at element " << i;
  }
}

}  // namespace

std::vector<Tensor> run(const Graph& graph, int64_t size) {
  std::vector<Fact> facts(graph.value_count());
  const auto fact_of = [&](const Value* value) {
    return value->is_constant() ? &value->fact : &facts[value->id];
  };
  std::mt19937 random(2);
  for (const Value* input : graph.inputs()) {
    Shape shape;
    for (const Dim dim : input->fact.shape) shape.push_back(dim.is_constant() ? dim.value() : size);
    facts[input->id] = Fact::of(random_tensor(input->fact.type, shape, random, -4, 4));
  }
  for (const Node& node : graph.nodes()) {
    std::vector<const Fact*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = node.inputs[i] != nullptr ? fact_of(node.inputs[i]) : nullptr;
    std::vector<Fact> outputs(node.outputs.size());
    node.op->infer_types({inputs, outputs});
    node.op->infer_shapes({inputs, outputs});
    evaluate(*node.op, inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) facts[node.output(i)->id] = outputs[i];
  }
  std::vector<Tensor> results;
  for (const Value* output : graph.outputs()) results.push_back(aligned(fact_of(output)->constant));
  return results;
}

std::string optimize_and_compare(Graph& graph, const List& sizes) {
  std::vector<std::vector<Tensor>> expected;
  for (const int64_t size : sizes) expected.push_back(run(graph, size));
  const std::string before = to_string(graph, true);
  optimize(graph);
  SCOPED_TRACE(before + "\nbecame\n" + to_string(graph, true));
  for (size_t i = 0; i < sizes.size(); ++i) {
    const std::vector<Tensor> found = run(graph, sizes[i]);
    for (size_t output = 0; output < found.size(); ++output)
      expect_close(found[output], expected[i].at(output));
  }
  return to_string(graph);
}

size_t count(const Graph& graph, std::string_view op_name) {
  return std::count_if(graph.nodes().begin(), graph.nodes().end(),
                       [&](const Node& node) { return node.op->name() == op_name; });
}

Value* Pass::input(const std::string& name, const Dims& shape, DataType type) {
  return graph.add_input(name, {.type = type, .ranked = true, .shape = shape});
}

Value* Pass::number(float value, const Shape& shape) {
  const Tensor tensor(DataType::float32, shape);
  std::fill_n(tensor.values<float>().begin(), tensor.size(), value);
  return graph.add_constant(tensor);
}

Value* Pass::index(int64_t value) { return graph.add_constant(scalar_tensor(value)); }
Value* Pass::list(const List& values) { return graph.add_constant(list_tensor(values)); }

Value* Pass::weights(const Shape& shape) {
  return graph.add_constant(random_tensor(DataType::float32, shape, random, 0.5, 1.5));
}

Value* Pass::op(std::string_view type, std::vector<Value*> inputs, const Settings& settings) {
  Attributes attributes;
  for (const auto& [name, value] : settings) attributes.set(name, value);
  const std::string name = fmt::format("{}{}", type, graph.nodes().size());
  return graph.add_node(find_op(onnx_domain, type)->parse(attributes), std::move(inputs), 1, name)->output();
}

std::string Pass::optimized(const std::vector<Value*>& outputs, const List& sizes) {
  for (Value* output : outputs) graph.add_output(output);
  return optimize_and_compare(graph, sizes);
}

bool Pass::is_left_alone(const std::vector<Value*>& outputs) {
  for (Value* output : outputs) graph.add_output(output);
  const std::string before = to_string(graph);
  optimize(graph);
  return to_string(graph) == before;
}

}  // namespace plait::testing
