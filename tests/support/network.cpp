#include "support/network.hpp"

#include <cmath>
#include <cstring>

#include "graph/constants.hpp"
#include "ops/registry.hpp"

namespace plait::testing {

List Network::permutation(size_t rank) {
  List axes;
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis)
    axes.insert(axes.begin() + between(0, axis), axis);
  return axes;
}

Tensor Network::tensor(const Shape& shape, float low, float high, DataType type) {
  Tensor result(type, shape);
  if (type == DataType::float32) {
    for (float& value : result.values<float>())
      value = low + (high - low) * static_cast<float>(random()) * 0x1p-32F;
  } else {
    std::generate_n(static_cast<uint8_t*>(result.data()), result.bytes(), [&] { return random(); });
  }
  return result;
}

Value* Network::input(const Tensor& fed, const std::optional<Dims>& dims) {
  inputs.push_back(fed);
  return graph.add_input(fmt::format("input{}", inputs.size()),
                         {.type = fed.type(), .ranked = true, .shape = dims.value_or(to_dims(fed.shape()))});
}

Value* Network::constant(const Tensor& elements) {
  const auto file = std::make_shared<std::vector<char>>(elements.bytes() + 1);
  std::memcpy(file->data() + 1, elements.data(), elements.bytes());
  return graph.add_constant(Tensor::borrow(elements.type(), elements.shape(), file->data() + 1, file));
}

Value* Network::weights(const Shape& shape, int64_t depth) {
  const float bound = std::sqrt(3 / static_cast<float>(std::max<int64_t>(depth, 1)));
  return constant(shape, -bound, bound);
}

Value* Network::number(float value) { return graph.add_constant(scalar_tensor(value)); }
Value* Network::list(const List& values) { return graph.add_constant(list_tensor(values)); }

Node* Network::node(std::string_view type, std::vector<Value*> operands, const Settings& settings,
                    size_t outputs) {
  Attributes attributes;
  for (const auto& [name, value] : settings) attributes.set(name, value);
  return graph.add_node(find_op(onnx_domain, type)->parse(attributes), std::move(operands), outputs,
                        fmt::format("{}{}", type, graph.nodes().size()));
}

Value* Network::op(std::string_view type, std::vector<Value*> operands, const Settings& settings) {
  return node(type, std::move(operands), settings, 1)->output();
}

Value* Network::transpose(Value* x, const List& axes) { return op("Transpose", {x}, {{"perm", axes}}); }

Value* Network::reshape(Value* x, const List& shape) { return op("Reshape", {x, list(shape)}); }

Value* Network::slice(Value* x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return op("Slice", {x, list({start}), list({end}), list({axis}), list({step})});
}

Value* Network::concat(std::vector<Value*> parts, int64_t axis) {
  return op("Concat", std::move(parts), {{"axis", axis}});
}

Value* Network::conv(Value* x, int64_t filters, int64_t kernel) {
  const int64_t channels = x->fact.shape[1].value();
  return op("Conv",
            {x, weights({filters, channels, kernel, kernel}, channels * kernel * kernel),
             constant({filters}, -1, 1)},
            {{"pads", List(4, kernel / 2)}});
}

Value* Network::dense(Value* x, int64_t columns) {
  const int64_t depth = x->fact.shape.back().value();
  return op("MatMul", {x, weights({depth, columns}, depth)});
}

}  // namespace plait::testing
