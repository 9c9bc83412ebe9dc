// A float32 product on a matrix unit, from the bfloat16 pieces of its factors; and whether that pays.
#pragma once

#include <bitset>

#include "kernels/product/blocked_product.hpp"
#include "kernels/product/operands.hpp"
#include "kernels/product/panels.hpp"

namespace plait::kernels {

/// True if the machine has a micro-kernel on pieces that is forced, or is estimated to beat both the vector
/// kernel and a rival that takes `rival_cost` of that one's time. Only then does it ask for permission.
/// Neither the cache nor the threads enter the estimate, so they change no bit.
bool prefers_pieces(const Machine& machine, const ProductSize& size, PanelForm form, double rival_cost = 1);

/// Each block splits a chunk of its rows, and passes the panels over that. Those that are not stored as
/// pieces are split just before their use: three pieces would take half as much memory again as a float.
class SplitProduct {
 public:
  using RowSet = std::bitset<most_piece_rows>;

  SplitProduct(const Machine& machine, const ProductSize& size, PanelForm form);

  const BlockedProduct& blocks() const { return blocks_; }
  SplitProduct with_rows(int64_t rows) const;
  size_t scratch_bytes() const;

  /// As FloatProduct::multiply. Returns the rows that were not tame, whose results are wrong.
  RowSet multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last,
                  std::byte* scratch) const;

 private:
  class Job;

  int64_t left_words() const;
  int64_t right_words() const;

  const SimdTarget* simd_;
  const PieceMicroKernel* kernel_;
  PanelForm form_;
  int64_t taps_, tap_depth_, run_;  // `blocks_` sees one tap with all the terms, in the order of the panels
  BlockedProduct blocks_;
};

}  // namespace plait::kernels
