// The bytes of a small ONNX model, for tests of the public interface.
#pragma once

#include <plait/plait.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace plait::test {

inline void declare(protozero::pbf_writer& graph, uint32_t field, const std::string& name) {
  protozero::pbf_writer value(graph, field);
  value.add_string(1, name);
  protozero::pbf_writer type(value, 2);
  protozero::pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int32_t>(DataType::float32));
  protozero::pbf_writer shape(tensor, 2);
  protozero::pbf_writer(shape, 1).add_string(2, "batch");
  protozero::pbf_writer(shape, 1).add_int64(1, 4);
}

/// Applies the operators in turn to "x", which is float32[batch, 4], and gives "y". Nodes are named "n0",
/// "n1" and so on, and their results "t0", "t1". "MatMul" multiplies by the weights "w", which double each
/// element.
inline std::string chain(const std::vector<std::string>& operators) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 10);
  protozero::pbf_writer(model, 8).add_int64(2, 20);
  {
    protozero::pbf_writer graph(model, 7);
    for (size_t i = 0; i < operators.size(); ++i) {
      protozero::pbf_writer node(graph, 1);
      node.add_string(1, i == 0 ? "x" : "t" + std::to_string(i - 1));
      if (operators[i] == "MatMul") node.add_string(1, "w");
      node.add_string(2, i + 1 == operators.size() ? "y" : "t" + std::to_string(i));
      node.add_string(3, "n" + std::to_string(i));
      node.add_string(4, operators[i]);
    }
    declare(graph, 11, "x");
    declare(graph, 12, "y");
    protozero::pbf_writer weights(graph, 5);
    for (int axis = 0; axis < 2; ++axis) weights.add_int64(1, 4);
    weights.add_int32(2, static_cast<int32_t>(DataType::float32));
    const float doubling[] = {2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2};
    weights.add_packed_float(4, std::begin(doubling), std::end(doubling));
    weights.add_string(8, "w");
  }
  return bytes;
}

inline Model load_chain(const std::vector<std::string>& operators, const LoadOptions& options = {}) {
  const std::string bytes = chain(operators);
  return load(std::as_bytes(std::span(bytes)), options);
}

/// One row: 1, -2, 3, -4.
inline Tensor row() {
  static constexpr float values[] = {1, -2, 3, -4};
  static constexpr int64_t shape[] = {1, 4};
  return Tensor::borrow(DataType::float32, shape, values);
}

inline std::vector<float> floats(const Tensor& tensor) {
  const auto values = tensor.values<const float>();
  return {values.begin(), values.end()};
}

}  // namespace plait::test
