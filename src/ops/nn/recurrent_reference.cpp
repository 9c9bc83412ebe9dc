// The recurrent layers' reference kernel: one sequence and one direction at a time, as ONNX's formulas read.
#include <cmath>
#include <vector>

#include "ops/nn/recurrent.hpp"
#include "ops/support/elements.hpp"

namespace plait {
namespace {

using Vector = std::vector<double>;

double apply_activation(const Recurrent::Function& function, double x) {
  using enum Recurrent::Function::Kind;
  const double alpha = function.alpha, beta = function.beta;
  switch (function.kind) {
    case relu:
      return x < 0 ? 0 : x;
    case tanh:
      return std::tanh(x);
    case sigmoid:
      return 1 / (1 + std::exp(-x));
    case affine:
      return alpha * x + beta;
    case leaky_relu:
      return x < 0 ? alpha * x : x;
    case thresholded_relu:
      return x <= alpha ? 0 : x;
    case scaled_tanh:
      return alpha * std::tanh(beta * x);
    case hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case softsign:
      return x / (1 + std::abs(x));
    case softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

/// One direction's weights, and the state of the sequence that is passing through them. The state stays in
/// double whatever the tensors' type, so it has memory of its own.
class Cell {
 public:
  Cell(const Recurrent& op, const Arguments& node, int64_t direction)
      : op_(op),
        node_(node),
        direction_(direction),
        units_(node.input(Recurrent::recurrence).shape[2]),
        input_(node.input(Recurrent::x).shape[2]),
        hidden_(units_),
        cell_(units_),
        reset_hidden_(units_),
        next_(units_) {}

  void run(int64_t sequence) {
    const TensorView& x = node_.input(Recurrent::x);
    const int64_t steps = x.shape[op_.batch_first ? 1 : 0], batch = x.shape[op_.batch_first ? 0 : 1];
    const int64_t length =
        node_.has(Recurrent::lengths) ? read<int64_t>(node_.input(Recurrent::lengths), sequence) : steps;
    Recurrent::require_length(length, steps);
    const int64_t state =
        op_.batch_first ? sequence * op_.directions() + direction_ : direction_ * batch + sequence;
    load_row(length > 0, Recurrent::first_hidden, state, hidden_);
    load_row(length > 0, Recurrent::first_cell, state, cell_);

    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = done < length && op_.runs_backwards(direction_) ? length - 1 - done : done;
      if (done < length) {
        load_row(true, Recurrent::x, op_.batch_first ? sequence * steps + time : time * batch + sequence,
                 input_);
        advance();
        hidden_ = next_;
      } else {
        std::fill(next_.begin(), next_.end(), 0);
      }
      store_row(0,
                op_.batch_first ? (sequence * steps + time) * op_.directions() + direction_
                                : (time * op_.directions() + direction_) * batch + sequence,
                next_);
    }
    store_row(1, state, hidden_);
    store_row(2, state, cell_);
  }

 private:
  /// Zeros if it is unwanted or omitted.
  void load_row(bool wanted, size_t input, int64_t row, Vector& values) const {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = wanted ? element(input, row * std::ssize(values) + i) : 0;
  }

  void store_row(size_t output, int64_t row, const Vector& values) const {
    for (int64_t i = 0; node_.wants(output) && i < units_; ++i)
      write(node_.output(output), row * units_ + i, values[i]);
  }

  double element(size_t input, int64_t offset) const {
    return node_.has(input) ? read<double>(node_.input(input), offset) : 0;
  }

  /// One unit's row of the weights or of the recurrence, times `values`, plus the bias that goes with it.
  double project(size_t matrix, int64_t gate, int64_t unit, const Vector& values) const {
    const int64_t rows = op_.gates() * units_, row = gate * units_ + unit;
    double sum =
        element(Recurrent::bias, (2 * direction_ + (matrix == Recurrent::weights ? 0 : 1)) * rows + row);
    size_t next = 0;
    for_each_value<double>(node_.input(matrix),
                           {(direction_ * rows + row) * std::ssize(values), 1, std::ssize(values)},
                           [&](double weight) { sum += weight * values[next++]; });
    return sum;
  }

  double from_input(int64_t gate, int64_t unit) const {
    return project(Recurrent::weights, gate, unit, input_);
  }
  double from_both(int64_t gate, int64_t unit) const {
    return from_input(gate, unit) + project(Recurrent::recurrence, gate, unit, hidden_);
  }

  double activate(size_t function, double x) const {
    return apply_activation(op_.functions[direction_][function], std::clamp<double>(x, -op_.clip, op_.clip));
  }

  double lstm_gate(int64_t gate, int64_t unit) const {
    const double peephole =
        node_.has(Recurrent::peepholes)
            ? element(Recurrent::peepholes, (3 * direction_ + gate) * units_ + unit) * cell_[unit]
            : 0;
    return activate(0, from_both(gate, unit) + peephole);
  }

  double next_of_lstm(int64_t unit) {
    const double input = lstm_gate(0, unit);
    const double forget = op_.input_forget ? 1 - input : lstm_gate(2, unit);
    cell_[unit] = forget * cell_[unit] + input * activate(1, from_both(3, unit));
    return lstm_gate(1, unit) * apply_activation(op_.functions[direction_][2], cell_[unit]);
  }

  double reset_gate(int64_t unit) const { return activate(0, from_both(1, unit)); }

  double next_of_gru(int64_t unit) const {
    const double update = activate(0, from_both(0, unit));
    const double past = op_.linear_before_reset
                            ? reset_gate(unit) * project(Recurrent::recurrence, 2, unit, hidden_)
                            : project(Recurrent::recurrence, 2, unit, reset_hidden_);
    return (1 - update) * activate(1, from_input(2, unit) + past) + update * hidden_[unit];
  }

  void advance() {
    if (op_.kind == Recurrent::Kind::gru && !op_.linear_before_reset) {
      for (int64_t unit = 0; unit < units_; ++unit) reset_hidden_[unit] = reset_gate(unit) * hidden_[unit];
    }
    for (int64_t unit = 0; unit < units_; ++unit) {
      next_[unit] = op_.kind == Recurrent::Kind::lstm  ? next_of_lstm(unit)
                    : op_.kind == Recurrent::Kind::gru ? next_of_gru(unit)
                                                       : activate(0, from_both(0, unit));
    }
  }

  const Recurrent& op_;
  const Arguments& node_;
  int64_t direction_, units_;
  Vector input_, hidden_, cell_, reset_hidden_, next_;
};

}  // namespace

void Recurrent::compute(const Arguments& node) const {
  for (int64_t index = 0; index < directions(); ++index) {
    Cell cell(*this, node, index);
    for (int64_t sequence = 0; sequence < node.input(x).shape[batch_first ? 0 : 1]; ++sequence)
      cell.run(sequence);
  }
}

}  // namespace plait
