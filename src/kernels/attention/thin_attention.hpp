// Attention for a query or two, as when a decoder adds a token. Each key and value is used once, so they are
// read where they lie, without packing.
#pragma once

#include "kernels/attention/attention.hpp"

namespace plait::kernels {

class ThinAttention {
 public:
  static bool takes(const Attention::Layout& layout);

  ThinAttention(const Machine& machine, const Attention::Layout& layout)
      : simd_(machine.simd), layout_(layout) {}
  double flops() const;
  size_t scratch_bytes() const { return layout_.queries * layout_.keys.columns * sizeof(float); }
  void run(const Parallel& parallel, const Attention::Tensors& tensors) const;

 private:
  /// `right` has consecutive columns.
  void multiply(ConstRows left, const StridedMatrix& right, const float* data, Rows out) const;

  const SimdTarget* simd_;
  Attention::Layout layout_;
};

}  // namespace plait::kernels
