// RNN, GRU and LSTM. Constant weights are packed once; any others at the start of each run.
#include "kernels/product/recurrent.hpp"

#include <cmath>

#include "backends/cpu/product.hpp"
#include "ops/nn/recurrent.hpp"

namespace plait::cpu {
namespace {

using kernels::Activation;
using kernels::Recurrence;
using kernels::RecurrentCell;
using kernels::RecurrentWeights;

constexpr size_t weight_inputs[] = {Recurrent::weights, Recurrent::recurrence, Recurrent::bias,
                                    Recurrent::peepholes};

std::optional<Activation> as_activation(const Recurrent::Function& function) {
  using Kind = Recurrent::Function::Kind;
  switch (function.kind) {
    case Kind::relu:
      return Activation::relu();
    case Kind::tanh:
      return Activation{Activation::Kind::tanh};
    case Kind::sigmoid:
      return Activation{Activation::Kind::sigmoid};
    case Kind::leaky_relu:
      return Activation{Activation::Kind::leaky_relu, function.alpha};
    case Kind::hard_sigmoid:
      return Activation{Activation::Kind::hard_sigmoid, function.alpha, function.beta};
    default:
      return std::nullopt;
  }
}

std::optional<RecurrentCell> cell_of(const Node& node, const Recurrent& op) {
  RecurrentCell cell{.kind = op.kind == Recurrent::Kind::lstm  ? RecurrentCell::Kind::lstm
                             : op.kind == Recurrent::Kind::gru ? RecurrentCell::Kind::gru
                                                               : RecurrentCell::Kind::rnn,
                     .directions = op.directions(),
                     .first_is_reversed = op.runs_backwards(0),
                     .linear_before_reset = op.linear_before_reset,
                     .input_forget = op.input_forget,
                     .has_peepholes = node.input(Recurrent::peepholes) != nullptr};
  if (std::isfinite(op.clip)) cell.clip = {Activation::Kind::clamp, -op.clip, op.clip};
  for (int64_t direction = 0; direction < op.directions(); ++direction) {
    for (size_t i = 0; i < op.function_count(); ++i) {
      const auto activation = as_activation(op.functions[direction][i]);
      if (!activation) return std::nullopt;
      cell.functions[direction][i] = *activation;
    }
  }
  return cell;
}

/// Recurrence::States, as a step keeps them.
struct StatesAt {
  Recurrence::States in(const Frame& frame) const {
    return {frame.at(address), direction_stride, sequence_stride, time_stride};
  }

  Address address;
  int64_t direction_stride = 0, sequence_stride = 0, time_stride = 0;
};

/// With an input of unknown rank, as after an If, the shape rule has yet to check them.
bool has_valid_weights(const Node& node) {
  const Fact any_input{.ranked = true, .shape = Dims(3, Dim::unknown())};
  std::vector<const Fact*> inputs(node.inputs.size());
  inputs[Recurrent::x] = &any_input;
  for (const size_t index : weight_inputs) {
    if (node.input(index) != nullptr) inputs[index] = &node.input(index)->fact;
  }
  try {
    node.op->infer_shapes({inputs, {}});
    return true;
  } catch (const Invalid&) {
    return false;
  }
}

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Node& node, const Recurrent& op, const RecurrentCell& cell, const Context& context)
      : op_(op), cell_(cell), machine_(context.machine) {
    const float* sources[4] = {};
    for (size_t i = 0; i < 4; ++i) {
      const Value* value = node.input(weight_inputs[i]);
      if (value == nullptr) continue;
      if (value->fact.constant.size() == 0) return;
      sources[i] = static_cast<const float*>(value->fact.constant.data());
    }
    if (!node.output()->fact.ranked && !has_valid_weights(node)) return;
    const RecurrentWeights weights =
        layout(node.input(Recurrent::weights)->fact, node.input(Recurrent::recurrence)->fact);
    packed_ = context.weights.allocate(weights.floats());
    weights.pack({sources[0], sources[1], sources[2], sources[3]}, packed_.get());
  }

  bool has_packed(size_t input) const override {
    return packed_ && std::ranges::count(weight_inputs, input) > 0;
  }

  bool lower(Lowering& lowering) const override {
    const RecurrentWeights weights =
        layout(*lowering.facts()[Recurrent::weights], *lowering.facts()[Recurrent::recurrence]);
    if (weights.inputs() == 0) return false;
    const Address packed_now = packed_ ? Address() : emit_packing(lowering, weights);

    const size_t time_axis = op_.batch_first ? 1 : 0;
    const Order order = with_innermost(lowering.input(Recurrent::x).order(), 2);
    const Place x = lowering.input(Recurrent::x, order, Spacing::rows);
    const int64_t steps = x.shape[time_axis], sequences = x.shape[1 - time_axis];
    const Recurrence layer(machine_.with_threads(lowering.threads()), weights, steps, sequences,
                           static_cast<size_t>(order[0]) == time_axis);
    const Address workspace = lowering.temporary(DataType::float32, {layer.workspace_floats()}, {0}).address;
    const Address lengths = dense_input(lowering, Recurrent::lengths);
    const std::array states{first_state(lowering, Recurrent::first_hidden),
                            first_state(lowering, Recurrent::first_cell), all_states(lowering),
                            last_state(lowering, 1), last_state(lowering, 2)};
    lowering.emit("recurrent", layer.flops(), [=, this, in = RowsAt(x, order)](const Frame& frame) {
      for (int64_t i = 0; lengths && i < sequences; ++i)
        Recurrent::require_length(frame.at<int32_t>(lengths)[i], steps);
      layer.run(frame.parallel,
                {packed_ ? packed_.get() : frame.at(packed_now), in.in(frame), frame.at<int32_t>(lengths),
                 states[0].in(frame), states[1].in(frame), states[2].in(frame), states[3].in(frame),
                 states[4].in(frame), frame.at(workspace)});
    });
    return true;
  }

 private:
  RecurrentWeights layout(const Fact& weights, const Fact& recurrence) const {
    return {*machine_.simd, cell_, weights.shape[2].value(), recurrence.shape[2].value()};
  }

  static Address dense_input(Lowering& lowering, size_t index) {
    if (!lowering.has(index)) return {};
    return lowering.input(index, row_major(lowering.facts()[index]->rank()), Spacing::dense).address;
  }

  static Address emit_packing(Lowering& lowering, const RecurrentWeights& weights) {
    std::array<Address, 4> from;
    for (size_t i = 0; i < from.size(); ++i) from[i] = dense_input(lowering, weight_inputs[i]);
    const Address to = lowering.temporary(DataType::float32, {weights.floats()}, {0}).address;
    lowering.emit("recurrent.pack", 0, [weights, from, to](const Frame& frame) {
      weights.pack({frame.at(from[0]), frame.at(from[1]), frame.at(from[2]), frame.at(from[3])},
                   frame.at(to));
    });
    return to;
  }

  StatesAt state_at(const Place& place) const {
    return {place.address, place.strides[op_.batch_first ? 1 : 0], place.strides[op_.batch_first ? 0 : 1]};
  }

  StatesAt first_state(Lowering& lowering, size_t input) const {
    return lowering.has(input) ? state_at(lowering.input(input, row_major(3), Spacing::rows)) : StatesAt();
  }

  StatesAt last_state(Lowering& lowering, size_t output) const {
    return output < lowering.output_count() ? state_at(lowering.output(output, row_major(3), Spacing::rows))
                                            : StatesAt();
  }

  /// The directions lie side by side, so that the transpose and reshape that join them move nothing.
  StatesAt all_states(Lowering& lowering) const {
    const Order order = op_.batch_first ? row_major(4) : Order{0, 2, 1, 3};
    const Place place = lowering.output(0, order, Spacing::rows);
    return {place.address, place.strides[order[2]], place.strides[op_.batch_first ? 0 : 2],
            place.strides[op_.batch_first ? 1 : 0]};
  }

  const Recurrent& op_;
  RecurrentCell cell_;
  kernels::Machine machine_;
  Weights packed_;  // null unless all the weights are constant
};

}  // namespace

KernelPtr compile_recurrent(const Node& node, const Context& context) {
  const auto* op = node.op->as<Recurrent>();
  const auto cell = op != nullptr ? cell_of(node, *op) : std::nullopt;
  return cell ? std::make_unique<RecurrentKernel>(node, *op, *cell, context) : nullptr;
}

}  // namespace plait::cpu
