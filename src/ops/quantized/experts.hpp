// The products of a mixture of experts, where each token picks a few matrices out of many.
#pragma once

#include "ops/quantized/blocks.hpp"

namespace plait {

/// [tokens][choices][columns]: a row of x times the transpose of the chosen expert's matrix, plus its bias.
struct ExpertProduct final : Op {
  /// x is [tokens][1 or choices][depth], `chosen` [tokens][choices], the weights [experts][columns][depth],
  /// and the optional bias [experts][columns]. Quantised weights are bytes along the depth, and have scales
  /// of [experts][columns][blocks]. Their optional zero points are packed like the weights, with each
  /// column's in whole bytes, or each expert's if there are no blocks.
  enum Input : size_t { x, chosen, weights, bias, scales, zeros };

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::continuous; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    if (question.axis != 0) return {};
    return question.index <= chosen ? AxisUse::aligned(0) : AxisUse::shared();
  }

  int64_t blocks(int64_t depth) const { return format->block > 0 ? depth / format->block : 1; }
  /// Of a block of an expert's column, where `points` is the input `zeros`, or null.
  int64_t zero_point(const uint8_t* points, int64_t expert, int64_t column, int64_t block, int64_t columns,
                     int64_t depth) const;

  /// None for weights of x's type. With a block of 0, each column has one scale.
  std::optional<BlockFormat> format;
  bool may_round_input = false;  ///< to 8 bits
};

}  // namespace plait
