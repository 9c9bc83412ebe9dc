// Attention in one step. Heads are read where they lie, and a block of scores never leaves the cache.
#pragma once

#include <optional>

#include "kernels/loops.hpp"
#include "kernels/product/float_product.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

class Attention {
 public:
  struct Layout {
    LoopNest<5> heads;  ///< strides of the queries, keys, values, mask and output
    int64_t queries = 0;
    StridedMatrix keys, values;  ///< without their data; keys are [depth, positions]
    int64_t query_stride = 0, mask_stride = 0, out_stride = 0;
    float scale = 1;
    bool nan_to_zero = false;
    std::optional<float> fill;  ///< a mask of this or less replaces the score

    /// Makes zeros of the scores that the mask replaces, so that adding it leaves the mask, whatever they
    /// were.
    void clear_replaced(Rows scores, ConstRows mask, int64_t rows) const;
  };

  struct Tensors {
    const float *queries, *keys, *values, *mask;  ///< the mask may be null
    float* out;
  };

  Attention(const Machine& machine, const Layout& layout);
  double flops() const { return scores_.size().flops() + mix_.size().flops(); }
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, const Tensors& tensors) const;

 private:
  const SimdTarget* simd_;
  Layout layout_;
  FloatProduct scores_, mix_;
  int64_t key_floats_, value_floats_, score_stride_;
  int64_t task_rows_ = 0, block_rows_ = 0;  // queries that a task takes, and that it scores at once
};

}  // namespace plait::kernels
