// The CPU's recurrent layers against the reference kernel, on seeded random shapes.
#include <cmath>

#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

struct LayerCase {
  std::string_view type;
  int64_t steps, sequences, inputs, units;
};

Settings some_settings(Network& net, const LayerCase& size, int64_t directions, bool batch_first) {
  Settings settings{{"hidden_size", size.units},
                    {"layout", int64_t{batch_first}},
                    {"direction", directions == 2 ? "bidirectional" : net.pick({"forward", "reverse"})}};
  if (net.one_in(4)) settings.emplace_back("clip", 0.75F);
  if (size.type == "GRU") settings.emplace_back("linear_before_reset", net.between(0, 1));
  if (size.type == "LSTM") settings.emplace_back("input_forget", int64_t{net.one_in(4)});
  if (net.one_in(3)) {
    std::vector<std::string> names(directions * (size.type == "LSTM" ? 3 : size.type == "GRU" ? 2 : 1));
    for (std::string& name : names) name = net.pick({"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"});
    settings.emplace_back("activations", names);
  }
  return settings;
}

Value* some_lengths(Network& net, const LayerCase& size) {
  const Tensor lengths(DataType::int32, {size.sequences});
  for (int32_t& length : lengths.values<int32_t>()) length = static_cast<int32_t>(net.between(0, size.steps));
  return net.one_in(2) ? net.input(lengths) : net.constant(lengths);
}

void expect_layer(Network& net, const LayerCase& size) {
  const bool is_lstm = size.type == "LSTM", batch_first = net.one_in(2), has_fed_weights = net.one_in(4);
  const int64_t directions = net.between(1, 2);
  const int64_t rows = size.units * (is_lstm ? 4 : size.type == "GRU" ? 3 : 1);
  const auto weights = [&](const Shape& shape, int64_t depth) {
    const float bound = 1 / std::sqrt(static_cast<float>(depth));
    const Tensor tensor = net.tensor(shape, -bound, bound);
    return has_fed_weights && net.one_in(2) ? net.input(tensor) : net.constant(tensor);
  };
  const auto with_sequences = [&](int64_t other, int64_t last) {
    return operand(net,
                   batch_first ? Shape{size.sequences, other, last} : Shape{other, size.sequences, last});
  };
  std::vector<Value*> inputs{with_sequences(size.steps, size.inputs),
                             weights({directions, rows, size.inputs}, size.inputs),
                             weights({directions, rows, size.units}, size.units),
                             net.one_in(4) ? nullptr : weights({directions, 2 * rows}, 4),
                             net.one_in(2) ? nullptr : some_lengths(net, size),
                             net.one_in(3) ? nullptr : with_sequences(directions, size.units)};
  if (is_lstm) {
    inputs.push_back(net.one_in(3) ? nullptr : with_sequences(directions, size.units));
    inputs.push_back(net.one_in(2) ? nullptr : weights({directions, 3 * size.units}, 4));
  }
  const Node* node = net.node(size.type, inputs, some_settings(net, size, directions, batch_first),
                              net.between(1, is_lstm ? 3 : 2));
  for (size_t i = 0; i + 1 < node->outputs.size(); ++i) net.output(node->output(i));
  expect_kernel(net, node->outputs.back(), "recurrent");
}

TEST(Recurrent, TakesEveryAttributeAndOptionalInput) {
  for_seeds(200, [](Network& net) {
    expect_layer(net,
                 {net.pick({"RNN", "GRU", "GRU", "LSTM", "LSTM"}), net.one_in(20) ? 0 : net.between(1, 4),
                  net.pick({1, 1, 2, 3, 7, 13}), some_size(net, 20), some_size(net, 40)});
  });
}

TEST(Recurrent, WideLayersShareTheirUnitsAmongThreads) {
  constexpr LayerCase cases[] = {
      {"LSTM", 3, 1, 5, 203}, {"GRU", 3, 2, 9, 170}, {"GRU", 2, 5, 3, 131}, {"RNN", 3, 1, 4, 370}};
  size_t next = 0;
  for_seeds(16, [&](Network& net) { expect_layer(net, cases[next++ % 4]); });
}

}  // namespace
}  // namespace plait::testing
