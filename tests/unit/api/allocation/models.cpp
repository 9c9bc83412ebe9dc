#include "unit/api/allocation/models.hpp"

#include <protozero/pbf_writer.hpp>

namespace plait::test {
namespace {

using protozero::pbf_writer;
using List = std::vector<int64_t>;
using Names = std::vector<const char*>;

// Each of these gives a field of a protobuf message, so that + joins them.
std::string text(uint32_t field, std::string_view bytes) {
  std::string message;
  pbf_writer(message).add_bytes(field, bytes.data(), bytes.size());
  return message;
}

std::string number(uint32_t field, int64_t value) {
  std::string message;
  pbf_writer(message).add_int64(field, value);
  return message;
}

std::string numbers(uint32_t field, const List& values) {
  std::string message;
  for (const int64_t value : values) message += number(field, value);
  return message;
}

std::string integer(const char* name, int64_t value) {
  return text(5, text(1, name) + number(20, 2) + number(3, value));
}

std::string integers(const char* name, const List& values) {
  return text(5, text(1, name) + number(20, 7) + numbers(8, values));
}

std::string body(const char* name, const std::string& graph) {
  return text(5, text(1, name) + number(20, 5) + text(6, graph));
}

std::string node(const char* result, const char* type, const Names& inputs, std::string fields = {}) {
  for (const char* name : inputs) fields += text(1, name);
  return text(1, fields + text(2, result) + text(4, type));
}

/// A size of -1 may change.
std::string input(const char* name, const List& shape, DataType type = DataType::float32) {
  std::string sizes;
  for (const int64_t size : shape) sizes += text(1, number(1, size));
  return text(11, text(1, name) + text(2, text(1, number(1, static_cast<int64_t>(type)) + text(2, sizes))));
}

std::string output(const char* name) { return text(12, text(1, name)); }

Tensor varied(const List& shape) {
  Tensor tensor(DataType::float32, shape);
  for (size_t i = 0; i < tensor.size(); ++i) tensor.values<float>()[i] = static_cast<float>(i * 7 % 11) / 8;
  return tensor;
}

std::string weights(const char* name, const List& shape) {
  const Tensor tensor = varied(shape);
  return text(5, numbers(1, shape) + number(2, 1) + text(8, name) +
                     text(9, {static_cast<const char*>(tensor.data()), tensor.bytes()}));
}

std::string list(const char* name, const List& values) {
  return text(5, number(1, std::ssize(values)) + number(2, 7) + text(8, name) + numbers(7, values));
}

std::string model(const std::string& graph) {
  return number(1, 10) + text(8, number(2, 20)) + text(7, graph + output("y"));
}

}  // namespace

Problem convolutional() {
  const std::string graph =
      input("x", {-1, 1, -1, -1}) + weights("w", {32, 1, 1, 1}) + weights("s", {32}) +
      weights("d", {32, 1, 3, 3}) + weights("k", {8, 32, 3, 3}) + weights("m", {8, 5}) +
      node("a", "Conv", {"x", "w"}) + node("b", "BatchNormalization", {"a", "s", "s", "s", "s"}) +
      node("c", "Relu", {"b"}) +
      node("e", "Conv", {"c", "d"}, integer("group", 32) + integers("strides", {4, 4})) +
      node("f", "MaxPool", {"e"}, integers("kernel_shape", {2, 2}) + integers("strides", {3, 3})) +
      node("g", "Conv", {"f", "k"}) + node("h", "GlobalAveragePool", {"g"}) + node("i", "Flatten", {"h"}) +
      node("y", "MatMul", {"i", "m"}) + output("e");
  return {"convolutional", model(graph), {{"x", varied({1, 1, 96, 96})}}};
}

Problem attention() {
  const std::string graph =
      input("x", {-1, -1, 8}) + weights("w", {8, 8}) + weights("b", {8}) + list("heads", {0, 0, 2, 4}) +
      node("p", "MatMul", {"x", "w"}) + node("h", "Reshape", {"p", "heads"}) +
      node("q", "Transpose", {"h"}, integers("perm", {0, 2, 1, 3})) +
      node("k", "Transpose", {"h"}, integers("perm", {0, 2, 3, 1})) + node("s", "MatMul", {"q", "k"}) +
      node("t", "Softmax", {"s"}) + node("a", "MatMul", {"t", "q"}) +
      node("c", "Transpose", {"a"}, integers("perm", {0, 2, 1, 3})) + node("sizes", "Shape", {"x"}) +
      node("r", "Reshape", {"c", "sizes"}) + node("y", "LayerNormalization", {"r", "b", "b"});
  return {"attention", model(graph), {{"x", varied({2, 5, 8})}}};
}

Problem control_flow() {
  const std::string branches = body("then_branch", node("t", "MatMul", {"v", "w"}) + output("t")) +
                               body("else_branch", node("e", "Neg", {"v"}) + output("e"));
  const std::string step = input("i", {}, DataType::int64) + input("on", {}, DataType::boolean) +
                           input("v", {-1, 4}) + node("later", "Cast", {"i"}, integer("to", 9)) +
                           node("next", "If", {"later"}, branches) + output("on") + output("next");
  const std::string graph = input("x", {-1, 4}) + weights("w", {4, 4}) + list("trips", {3}) +
                            node("last", "Loop", {"trips", "", "x"}, body("body", step)) + output("last") +
                            node("found", "NonZero", {"x"}) + node("y", "Neg", {"found"});
  return {"control_flow", model(graph), {{"x", varied({2, 4})}}};
}

Problem overridden() {
  const std::string graph =
      input("x", {-1, 4}) + input("w", {4}) + weights("w", {4}) + node("y", "Add", {"x", "w"});
  return {"overridden", model(graph), {{"x", varied({2, 4})}, {"w", varied({4})}}};
}

}  // namespace plait::test
