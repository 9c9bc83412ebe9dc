#include "ops/nn/recurrent.hpp"

#include <cctype>

#include "ops/families.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

using Function = Recurrent::Function;

struct FunctionSpelling {
  std::string_view name;
  Function with_defaults;
  int parameters = 0;  ///< how many of alpha and beta it has
};

constexpr FunctionSpelling spellings[] = {
    {"Relu", {Function::Kind::relu}},
    {"Tanh", {Function::Kind::tanh}},
    {"Sigmoid", {Function::Kind::sigmoid}},
    {"Affine", {Function::Kind::affine, 1, 0}, 2},
    {"LeakyRelu", {Function::Kind::leaky_relu, 0.01F}, 1},
    {"ThresholdedRelu", {Function::Kind::thresholded_relu, 1}, 1},
    {"ScaledTanh", {Function::Kind::scaled_tanh, 1, 1}, 2},
    {"HardSigmoid", {Function::Kind::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"Elu", {Function::Kind::elu, 1}, 1},
    {"Softsign", {Function::Kind::softsign}},
    {"Softplus", {Function::Kind::softplus}},
};

/// Converters write these names in either case.
const FunctionSpelling& find_function(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const FunctionSpelling& spelling : spellings) {
    if (std::ranges::equal(name, spelling.name, same_letter)) return spelling;
  }
  fail("attribute 'activations' holds '{}', which ONNX does not define for recurrent layers", name);
}

void take_functions(Attributes& attributes, Recurrent& op) {
  const size_t each = op.function_count(), count = each * op.directions();
  auto names = attributes.take_or<std::vector<std::string>>("activations", {});
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) names.emplace_back(each > 1 && i % each == 0 ? "Sigmoid" : "Tanh");
  }
  // RNN's default in the specification has two names whatever the direction, and files repeat it.
  require(names.size() == count || (each == 1 && names.size() == 2),
          "attribute 'activations' has {} names; expected {}", names.size(), count);
  const auto alphas = attributes.take_or<std::vector<float>>("activation_alpha", {});
  const auto betas = attributes.take_or<std::vector<float>>("activation_beta", {});
  auto alpha = alphas.begin(), beta = betas.begin();
  for (size_t i = 0; i < count; ++i) {
    const FunctionSpelling& spelling = find_function(names[i]);
    Function& function = op.functions[i / each][i % each] = spelling.with_defaults;
    if (spelling.parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (spelling.parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
}

template <Recurrent::Kind kind>
OpPtr parse(Attributes& attributes) {
  Recurrent op;
  op.kind = kind;
  op.direction =
      attributes.take_choice<Recurrent::Direction>("direction", {"forward", "reverse", "bidirectional"});
  take_functions(attributes, op);
  if (const auto size = attributes.take<int64_t>("hidden_size")) {
    require(*size > 0, "attribute 'hidden_size' is {}; expected 1 or more", *size);
    op.hidden_size = *size;
  }
  op.clip = attributes.take_or("clip", op.clip);
  require(op.clip >= 0, "attribute 'clip' is {}; expected 0 or more", op.clip);
  op.batch_first = attributes.take_flag("layout");
  if (kind == Recurrent::Kind::gru)
    op.linear_before_reset = attributes.take_or<int64_t>("linear_before_reset", 0) != 0;
  if (kind == Recurrent::Kind::lstm) op.input_forget = attributes.take_flag("input_forget");
  return make_op(op);
}

void require_shape_if_given(const Inference& node, size_t index, const Dims& expected,
                            std::string_view what) {
  if (node.has(index)) require_shape(node.input(index), expected, what);
}

constexpr OpEntry recurrent_entries[] = {
    {"GRU", parse<Recurrent::Kind::gru>, 3, 6, 2},
    {"LSTM", parse<Recurrent::Kind::lstm>, 3, 8, 3},
    {"RNN", parse<Recurrent::Kind::rnn>, 3, 6, 2},
};

}  // namespace

extern constinit const OpTable recurrent_ops{recurrent_entries};

std::string_view Recurrent::name() const {
  return kind == Kind::lstm ? "LSTM" : kind == Kind::gru ? "GRU" : "RNN";
}

void Recurrent::require_length(int64_t length, int64_t steps) {
  require(length >= 0 && length <= steps, "sequence_lens holds {}; expected values from 0 to {}", length,
          steps);
}

void Recurrent::infer_types(const Inference& node) const {
  const DataType type = common_type(node, x, types::floats, lengths);
  require_types(node, lengths, {"int32", {DataType::int32}}, 1);
  for (const size_t index : {first_hidden, first_cell, peepholes}) {
    if (node.has(index)) require_type_of(node, index, x);
  }
  for (Fact& output : node.outputs) output.type = type;
}

void Recurrent::infer_shapes(const Inference& node) const {
  const Fact& input = node.input(x);
  require_rank(input, 3, "the input");
  require_rank(node.input(recurrence), 3, "R");
  const Dim steps = input.shape[batch_first ? 1 : 0], batch = input.shape[batch_first ? 0 : 1];
  const Dim units = hidden_size > 0 ? hidden_size : node.input(recurrence).shape[2];
  const Dims state = batch_first ? Dims{batch, directions(), units} : Dims{directions(), batch, units};
  require_shape_if_given(node, weights, {directions(), gates() * units, input.shape[2]}, "W");
  require_shape_if_given(node, recurrence, {directions(), gates() * units, units}, "R");
  require_shape_if_given(node, bias, {directions(), 2 * gates() * units}, "B");
  require_shape_if_given(node, lengths, {batch}, "sequence_lens");
  require_shape_if_given(node, first_hidden, state, "initial_h");
  require_shape_if_given(node, first_cell, state, "initial_c");
  require_shape_if_given(node, peepholes, {directions(), 3 * units}, "P");

  Dims all = state;
  all.insert(batch_first ? 1 : 0, steps);
  for (size_t i = 0; i < node.outputs.size(); ++i) node.output(i).set_shape(i == 0 ? all : state);
}

}  // namespace plait
