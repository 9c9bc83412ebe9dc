// Products by weights of 2, 4 or 8 bits with a scale for each block. FloatProduct multiplies by them exactly;
// this rounds the rows to 8 bits first, which is several times as fast.
#pragma once

#include "kernels/product/blocked_product.hpp"
#include "kernels/product/operands.hpp"
#include "kernels/product/panels.hpp"

namespace plait::kernels {

/// Such weights as a file has them, with each column's blocks side by side.
struct BlockWeights {
  int bits = 4;
  int64_t block = 32, blocks = 0, columns = 0;
  const void* words = nullptr;           ///< need not be aligned
  std::span<const float> scales, zeros;  ///< no zeros stand for the middle of the range
};

PanelForm choose_block_form(const Machine& machine, const BlockWeights& weights);
void pack_blocks(const SimdTarget& simd, const BlockWeights& weights, const BlockLayout& layout,
                 std::byte* out);

/// Each row is rounded by itself and summed in one order, so it has the same bits alone as among any others.
class RoundedProduct {
 public:
  RoundedProduct(const Machine& machine, const ProductSize& size, const BlockLayout& layout);

  /// The room for the rounded rows.
  int64_t shared_floats() const;
  /// The operands have plain rows.
  void run(const Parallel& parallel, const Operands& operands, float* shared) const;

  // The parts of `run`, for products that share their rows.
  const BlockedProduct& blocks() const { return blocks_; }
  void round(const Parallel& parallel, ConstRows rows, float* shared) const;
  void multiply(const Operands& operands, const ProductBlock& block, const float* shared) const;

 private:
  class Job;

  const SimdTarget* simd_;
  const BlockMicroKernel* kernel_;
  BlockLayout layout_;
  BlockedProduct blocks_;
};

}  // namespace plait::kernels
