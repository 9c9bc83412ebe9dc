// Resampling along one axis of a dense tensor with any filter: each output is a weighted sum of consecutive
// inputs. A pass for each axis makes any Resize.
#pragma once

#include <span>

#include "engine/pool/parallel.hpp"
#include "kernels/simd_target.hpp"

namespace plait::kernels {

class AxisResampler {
 public:
  /// The input is [outer, length, inner].
  AxisResampler(const SimdTarget& simd, int64_t outer, int64_t length, int64_t inner)
      : simd_(&simd), outer_(outer), length_(length), inner_(inner) {}

  /// Appends an output, which sums the inputs from `first` on.
  void add_output(int64_t first, std::span<const double> weights);
  void run(const Parallel& parallel, const float* in, float* out) const;

 private:
  struct Output {
    int64_t first, count;
    size_t weights;  ///< where its own start
  };

  void resample(const Output& output, int64_t columns, const float* in, float* out) const;

  const SimdTarget* simd_;
  int64_t outer_, length_, inner_;
  std::vector<Output> outputs_;
  std::vector<float> weights_;
};

}  // namespace plait::kernels
