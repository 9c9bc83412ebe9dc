// RNN, GRU and LSTM. One large product takes the inputs of all time steps through the weights; only the
// product with the last hidden state is left inside the loop over time.
#pragma once

#include "kernels/product/float_product.hpp"

namespace plait::kernels {

/// All that is known of a layer before its input is. Its tensors are laid out as in ONNX.
struct RecurrentCell {
  enum class Kind { rnn, gru, lstm };

  int64_t gates() const { return kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1; }

  Kind kind = Kind::rnn;
  int64_t directions = 1;
  bool first_is_reversed = false;
  Activation functions[2][3];
  Activation clip;  ///< a clamp, or none
  bool linear_before_reset = false, input_forget = false, has_peepholes = false;
};

/// Where a layer's packed weights lie in their one block: for each direction and gate, two matrices and three
/// vectors.
class RecurrentWeights {
 public:
  /// The weights as the model has them, which need not be aligned. The last two may be null.
  struct Sources {
    const float *weights, *recurrence, *bias, *peepholes;
  };
  struct Gate {
    const float *weights, *recurrence;
    const float *bias, *recurrence_bias;  ///< the second only where it cannot join the first
    const float* peephole;
  };

  RecurrentWeights(const SimdTarget& simd, const RecurrentCell& cell, int64_t inputs, int64_t units);

  int64_t floats() const { return cell_.directions * cell_.gates() * gate_floats(); }
  void pack(const Sources& sources, float* block) const;
  Gate gate(const float* block, int64_t direction, int64_t index) const;

  const RecurrentCell& cell() const { return cell_; }
  int64_t inputs() const { return inputs_; }
  int64_t units() const { return units_; }

 private:
  int64_t gate_floats() const { return (inputs_ + units_ + 3) * padded_units_; }

  const SimdTarget* simd_;
  RecurrentCell cell_;
  int64_t inputs_, units_, padded_units_;
};

class Recurrence {
 public:
  /// A row of hidden units for each direction, sequence and, where there is one, time.
  struct States {
    Rows rows(int64_t direction, int64_t time = 0) const {
      return Rows{data, sequence_stride}.at(0, direction * direction_stride + time * time_stride);
    }

    float* data = nullptr;  ///< null if it is omitted
    int64_t direction_stride = 0, sequence_stride = 0, time_stride = 0;
  };

  struct Tensors {
    const float* weights;
    ConstRows in;
    const int32_t* lengths;  ///< each from 0 to the number of steps; or null
    States first_hidden, first_cell, all_hidden, last_hidden, last_cell;
    float* workspace;
  };

  /// `time_major` says whether the input's rows count through the sequences first.
  Recurrence(const Machine& machine, const RecurrentWeights& weights, int64_t steps, int64_t sequences,
             bool time_major);

  int64_t workspace_floats() const;
  double flops() const;
  void run(const Parallel& parallel, const Tensors& tensors) const;

 private:
  class Block;

  void project_inputs(const Parallel& parallel, const Tensors& tensors) const;

  const SimdTarget* simd_;
  RecurrentWeights weights_;
  int64_t steps_, sequences_;
  bool time_major_;
  int64_t stride_;  // of every row in the workspace
  FloatProduct from_input_, from_hidden_;
};

}  // namespace plait::kernels
