// The recurrent layers: RNN, GRU and LSTM.
#pragma once

#include <limits>

#include "graph/op.hpp"

namespace plait {

/// With T time steps, N sequences, D directions, G gates and H hidden units:
/// x [T, N, I], weights [D, G * H, I], recurrence [D, G * H, H], and optionally bias [D, 2 * G * H],
/// lengths [N], first hidden and cell states [D, N, H] and peepholes [D, 3 * H].
/// Outputs: every hidden state [T, D, N, H], the last hidden state and the last cell state.
/// With `batch_first`, N is the first axis of x, of the states and of the outputs.
struct Recurrent final : Op {
  enum Input : size_t { x, weights, recurrence, bias, lengths, first_hidden, first_cell, peepholes };
  enum class Kind { rnn, gru, lstm };
  enum class Direction { forward, reverse, bidirectional };

  struct Function {
    enum class Kind {
      relu,
      tanh,
      sigmoid,
      affine,
      leaky_relu,
      thresholded_relu,
      scaled_tanh,
      hard_sigmoid,
      elu,
      softsign,
      softplus,
    };
    Kind kind = Kind::tanh;
    float alpha = 0, beta = 0;
  };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }

  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
  bool runs_backwards(int64_t index) const { return direction == Direction::reverse || index == 1; }
  /// GRU has update, reset and candidate; LSTM has input, output, forget and candidate.
  int64_t gates() const { return kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1; }
  size_t function_count() const { return kind == Kind::lstm ? 3 : kind == Kind::gru ? 2 : 1; }
  /// Throws Invalid unless a sequence can have this length.
  static void require_length(int64_t length, int64_t steps);

  Kind kind = Kind::rnn;
  Direction direction = Direction::forward;
  Function functions[2][3];                             ///< ONNX's f, g and h, for each direction
  int64_t hidden_size = 0;                              ///< 0 leaves it to the weights
  float clip = std::numeric_limits<float>::infinity();  ///< bounds each gate before its function
  bool batch_first = false;
  bool linear_before_reset = false;  ///< GRU
  bool input_forget = false;         ///< LSTM: the forget gate is one minus the input gate
};

}  // namespace plait
