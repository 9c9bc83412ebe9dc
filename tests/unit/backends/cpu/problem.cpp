#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

Value* viewed(Network& net, const Shape& shape, DataType type, int depth);

Value* transposed(Network& net, const Shape& shape, DataType type, const List& axes, int depth) {
  Shape stored = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[axes[axis]] = shape[axis];
  return net.transpose(viewed(net, stored, type, depth), axes);
}

Value* viewed(Network& net, const Shape& shape, DataType type, int depth) {
  if (depth == 0 || shape.empty()) return net.input(net.tensor(shape, -2, 2, type));
  const int64_t axis = net.between(0, std::ssize(shape) - 1);
  const auto resized = [&](int64_t size) {
    Shape other = shape;
    other[axis] = size;
    return viewed(net, other, type, depth - 1);
  };
  switch (net.between(0, 5)) {
    case 0:
      return net.slice(resized(shape[axis]), axis, -1, INT64_MIN, -1);
    case 1: {
      const int64_t start = net.between(0, 3), step = net.pick({1, 1, 2});
      const int64_t end = start + shape[axis] * step;
      return net.slice(resized(end + net.between(0, 1)), axis, start, end, step);
    }
    case 2:
      return net.op("Expand", {resized(1), net.list(to_list(shape))});
    case 3: {
      const int64_t head = net.between(0, shape[axis]);
      return net.concat({resized(head), resized(shape[axis] - head)}, axis);
    }
    default:
      return transposed(net, shape, type, net.permutation(shape.size()), depth - 1);
  }
}

}  // namespace

int64_t some_size(Network& net, int64_t most) {
  if (net.one_in(6)) return 1;
  if (net.one_in(2)) return net.between(1, most);
  return std::min(most, net.pick({4, 8, 16, 32, 64}) + net.between(-1, 1));
}

Shape narrowed(Network& net, const Shape& shape) {
  Shape result = shape.slice(net.one_in(2) ? 0 : net.between(0, std::ssize(shape)), shape.size());
  for (int64_t& size : result) size = net.one_in(2) ? 1 : size;
  return result;
}

Value* operand(Network& net, const Shape& shape, DataType type) {
  return viewed(net, shape, type, net.pick({0, 0, 1, 1, 2, 3}));
}

Value* images(Network& net, const Shape& shape) {
  if (net.one_in(2)) return operand(net, shape);
  const List axes = shape.size() == 3 ? List{0, 2, 1} : List{0, 3, 1, 2};
  return transposed(net, shape, DataType::float32, axes, net.pick({0, 0, 1}));
}

Value* activated(Network& net, Value* x) {
  switch (net.between(0, 5)) {
    case 0:
      return net.op("Relu", {x});
    case 1:
      return net.op("Clip", {x, net.number(-0.5F), net.number(0.75F)});
    case 2:
      return net.op("Mul", {x, net.op("Sigmoid", {x})});
    case 3:
      return net.op(
          net.pick({"LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Gelu", "Tanh", "Erf", "Abs", "Neg"}),
          {x});
    default:
      return x;
  }
}

Value* with_epilogue(Network& net, Value* x) {
  if (net.one_in(2)) {
    const Shape shape = shape_of(x);
    Shape other = net.one_in(2) ? shape : narrowed(net, shape);
    if (net.one_in(4) && element_count(shape) < 2000) {
      other = shape;
      for (int64_t& size : other) size = size == 1 ? 2 : size;
      if (net.one_in(2)) other.insert(0, 2);
    }
    Value* residual = other.size() == 4 ? images(net, other) : operand(net, other);
    if (net.one_in(4)) residual = net.constant(other, -1, 1);
    x = net.one_in(2) ? net.op("Add", {x, residual}) : net.op("Add", {residual, x});
  }
  return activated(net, x);
}

void expect_kernel(Network& net, Value* x, std::string_view kernel) {
  Shape shape = shape_of(x);
  const bool is_empty = element_count(shape) == 0;
  if (!shape.empty() && net.one_in(3)) {
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    shape[axis] = net.between(1, 3);
    // Computed first, so that a kernel that writes past its own part spoils it.
    Value* neighbour = net.op("Neg", {net.input(net.tensor(shape, -2, 2, x->fact.type))});
    auto& nodes = net.graph.nodes();
    if (net.one_in(2)) nodes.splice(nodes.begin(), nodes, neighbour->producer->position);
    x = net.one_in(2) ? net.concat({x, neighbour}, axis) : net.concat({neighbour, x, neighbour}, axis);
  }
  net.output(x);
  auto steps = expect_as_reference(net);
  EXPECT_TRUE(is_empty || steps[kernel] > 0) << "no step ran " << kernel;
}

}  // namespace plait::testing
