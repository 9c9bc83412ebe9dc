#include "kernels/product/integer_product.hpp"

#include "base/rounding.hpp"

namespace plait::kernels {
namespace {

/// Its scratch memory holds the sums, those of the present chunk as floats, the widened rows, and a widened
/// panel.
class WidenedJob final : public PanelJob {
 public:
  static constexpr int64_t scratch_bytes =
      2 * SumBlock::bytes + (SumBlock::rows + SumBlock::columns) * exact_float_depth * sizeof(float);

  WidenedJob(const SimdTarget& simd, const IntegerMatMul::Factors& factors, const ProductBlock& block,
             std::byte* scratch)
      : simd_(simd),
        factors_(factors),
        block_(block),
        sums_(SumBlock::at(scratch)),
        partial_{reinterpret_cast<float*>(scratch + SumBlock::bytes), SumBlock::columns},
        left_{partial_.at(SumBlock::rows).data, exact_float_depth} {}

  void multiply(const PanelCall& call) override {
    const int64_t place = (call.column - block_.first_column) % SumBlock::columns;
    if (place == 0) widen_rows(call);
    float* const panel = left_.at(SumBlock::rows).data;
    simd_.dequantize({call.depth, call.columns}, factors_.right.at(call.offset, call.column),
                     factors_.right_levels.from(call.column).unscaled(),
                     {panel, round_up(call.columns, simd_.lanes)});
    const Extent extent{block_.rows, call.columns};
    simd_.widened_product.multiply(
        {.extent = extent, .depth = call.depth, .left = {left_}, .panel = panel, .out = partial_}, {});
    simd_.add_whole(extent, partial_, call.done > 0, sums_.at(0, place));
  }

  void finish(int64_t column, int64_t columns) override {
    factors_.epilogue.apply(simd_, block_.row, column, {block_.rows, columns}, sums_);
  }

 private:
  void widen_rows(const PanelCall& call) const {
    for (int64_t i = 0; i < block_.rows; ++i) {
      simd_.dequantize({1, call.depth}, factors_.left.at(block_.row + i, call.offset),
                       factors_.epilogue.left.only(block_.row + i).unscaled(), left_.at(i));
    }
  }

  const SimdTarget& simd_;
  const IntegerMatMul::Factors& factors_;
  const ProductBlock& block_;
  Sums sums_;
  Rows partial_, left_;
};

}  // namespace

IntegerMatMul::IntegerMatMul(const Machine& machine, const ProductSize& size)
    : simd_(machine.simd), blocks_(machine, machine.simd->widened_product, size) {}

size_t IntegerMatMul::scratch_bytes() { return WidenedJob::scratch_bytes; }

void IntegerMatMul::run(const Parallel& parallel, FunctionRef<Factors(int64_t)> source) const {
  blocks_.for_blocks(parallel, [&](const ProductBlock& block, std::byte* scratch) {
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      const Factors factors = source(group);
      WidenedJob job(*simd_, factors, block, scratch);
      blocks_.multiply(job, block.rows, block.first_column, block.last_column);
    }
  });
}

}  // namespace plait::kernels
