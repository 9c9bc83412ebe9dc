// Transposed convolution of channels-last images, in two steps that multiply no gaps. A matrix product gives
// what each input pixel contributes through each tap; then each output row sums the contributions to it.
#pragma once

#include "kernels/conv/conv.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

/// Packs dense [groups * channels][filters][taps] as a matrix for each group, of `channels` rows whose
/// columns are in the order [tap][filter].
void pack_transposed_filters(const SimdTarget& simd, const float* filters, int64_t groups, FilterSize size,
                             float* out);

class TransposedConv {
 public:
  /// The slides' `input` and `output` are this operator's own, so `source` gives an output for an input.
  TransposedConv(const Machine& machine, const ConvSize& size);

  double flops() const { return product_.size().flops(); }
  /// The room for what every input pixel contributes through every tap.
  int64_t shared_floats() const;
  /// The operands have no residual and no prologue, and their bias is not padded.
  void run(const Parallel& parallel, const ConvOperands& operands, float* shared) const;

 private:
  /// Some pixels of one row of the output.
  struct Piece {
    int64_t image, y, first, last;
  };

  void sum_piece(const Piece& piece, const ConvOperands& operands, ConstRows contributions) const;
  void add(Extent extent, ConstRows in, Rows out) const;

  const SimdTarget* simd_;
  ConvSize size_;
  FloatProduct product_;
};

}  // namespace plait::kernels
