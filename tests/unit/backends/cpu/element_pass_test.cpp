// Chains of element-wise operators, which the planner runs as one pass.
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

constexpr DataType number_types[] = {DataType::float32, DataType::int64, DataType::int32,  DataType::uint8,
                                     DataType::int8,    DataType::int16, DataType::uint32, DataType::uint64};

Value* cast_to(Network& net, Value* x, DataType type) {
  return net.op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

/// Each of these is exact, so that a comparison after it cannot fall either way.
Value* exact_step(Network& net, Value* a, Value* b) {
  b = cast_to(net, b, a->fact.type);
  switch (net.between(0, 4)) {
    case 0:
      return cast_to(net, net.op(net.pick({"Less", "Equal", "GreaterOrEqual"}), {a, b}), a->fact.type);
    case 1:
      return net.op("Where", {net.op("Not", {net.op("Greater", {a, b})}), b, a});
    case 2:
      return cast_to(net, a, number_types[net.between(0, std::size(number_types) - 1)]);
    case 3:
      return net.op(net.pick({"Abs", "Sign"}), {a});
    default:
      return net.op(net.pick({"Add", "Sub", "Max", "Min"}), {a, b});
  }
}

TEST(ElementPasses, KeepTheValuesOfAnyGraphOfTypesLayoutsAndViews) {
  for_seeds(300, [](Network& net) {
    const int64_t side = some_size(net, 70);
    const Shape shape{net.between(1, 3), side, net.one_in(2) ? side : some_size(net, 300)};
    std::vector<Value*> values{operand(net, shape)};
    const auto earlier = [&] { return values[net.between(0, std::ssize(values) - 1)]; };
    for (int64_t steps = net.between(1, 14); steps > 0; --steps) {
      Value* other = net.one_in(2) ? earlier() : operand(net, net.one_in(2) ? shape : narrowed(net, shape));
      // These views reach into other blocks of a result of the same pass.
      if (net.one_in(8)) other = net.slice(earlier(), 2, -1, INT64_MIN, -1);
      if (net.one_in(8)) other = net.slice(earlier(), 1, 0, 1);
      if (shape[1] == shape[2] && net.one_in(6)) other = net.transpose(earlier(), {0, 2, 1});
      values.push_back(exact_step(net, net.one_in(3) ? earlier() : values.back(), other));
      if (net.one_in(6)) net.output(values.back());
    }
    net.output(net.one_in(3) ? net.concat({values.back(), cast_to(net, earlier(), values.back()->fact.type)},
                                          net.between(0, 2))
                             : values.back());
    expect_as_reference(net);
  });
}

TEST(ElementPasses, TakeOneStepAndNoMemoryBetweenTheirOperators) {
  Network net;
  Value *x = net.input({8, 64, 500}), *rate = net.constant({64, 1}, 1, 2);
  Value* wave = net.op("Pow", {net.op("Sin", {net.op("Mul", {x, rate})}), net.number(2)});
  net.output(net.op("Where", {net.op("Less", {x, wave}), net.op("Add", {x, wave}), net.op("Floor", {x})}));
  EXPECT_EQ(expect_as_reference(net), (std::map<std::string_view, int>{{"elementwise", 1}}));
  const size_t little_over_the_output = net.inputs[0].bytes() * 11 / 10;
  EXPECT_NO_THROW(
      run(*tuned_program(net.graph), net.inputs, {.threads = 1, .memory_limit = little_over_the_output}));
}

TEST(ElementPasses, ComputeEveryFunctionOfIntegersAndBooleans) {
  for_seeds(200, [](Network& net) {
    const DataType type = number_types[net.between(1, std::size(number_types) - 1)];
    const Shape shape{net.between(1, 3), some_size(net, 150)};
    Value *a = operand(net, shape, type), *b = operand(net, narrowed(net, shape), type);
    const auto few = [&](Value* x, int64_t mask) {
      return net.op("BitwiseAnd", {x, cast_to(net, net.list({mask}), type)});
    };
    Value* odd = net.op("BitwiseOr", {net.one_in(2) ? few(b, 7) : b, cast_to(net, net.list({1}), type)});
    for (const char* name : {"Mul", "BitwiseXor", "LessOrEqual"}) net.output(net.op(name, {a, b}));
    net.output(net.op("Div", {a, odd}));
    net.output(net.op("Mod", {a, odd}, {{"fmod", net.between(0, 1)}}));
    net.output(net.op("BitShift", {a, few(b, 127)}, {{"direction", net.pick({"LEFT", "RIGHT"})}}));
    net.output(net.op("BitwiseNot", {a}));
    net.output(net.op("Clip", {a, cast_to(net, net.list({3}), type), cast_to(net, net.list({99}), type)}));
    net.output(net.op(net.pick({"And", "Or", "Xor", "Equal"}),
                      {cast_to(net, few(a, 3), DataType::boolean), operand(net, shape, DataType::boolean)}));
    expect_as_reference(net);
  });
}

TEST(ElementPasses, BlameADivisionByZeroOnItsOwnNodeFromAnyThread) {
  Network net;
  const Tensor divisors(DataType::int32, {200000});
  std::ranges::fill(divisors.values<int32_t>(), 1);
  divisors.values<int32_t>().back() = 0;
  Value* x = net.input(divisors);
  net.output(net.op("Neg", {net.op("Div", {net.op("Abs", {x}), x})}));
  const auto program = tuned_program(net.graph);
  for (int attempt = 0; attempt < 20; ++attempt) {
    try {
      run(*program, net.inputs);
      FAIL() << "no error";
    } catch (const InputError& error) {
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, "(Div): cannot divide the integer 0 by zero", error.what());
    }
  }
}

}  // namespace
}  // namespace plait::testing
