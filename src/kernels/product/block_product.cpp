#include "kernels/product/block_product.hpp"

#include <cmath>
#include <cstring>

#include "base/checked.hpp"
#include "kernels/loops.hpp"
#include "kernels/rows/half.hpp"

namespace plait::kernels {
namespace {

const BlockMicroKernel& choose_block_kernel(const Machine& machine) {
  const auto kernels = machine.simd->block_products;
  return *std::find_if(kernels.begin(), kernels.end() - 1,
                       [&](const MicroKernel& kernel) { return machine.offers(kernel); });
}

float largest_magnitude(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace

PanelForm choose_block_form(const Machine& machine, const BlockWeights& weights) {
  PanelForm form{.storage = Storage::blocks,
                 .blocks = {.bits = weights.bits,
                            .block = weights.block,
                            .blocks = weights.blocks,
                            .has_zeros = !weights.zeros.empty()}};
  Survey parameters = machine.simd->survey(std::ssize(weights.scales), weights.scales.data());
  parameters &= machine.simd->survey(std::ssize(weights.zeros), weights.zeros.data());
  if (!parameters.are_tame) return form;
  if (parameters.fit_float16) form.blocks.parameters = Storage::float16;
  if (parameters.fit_bfloat16) form.blocks.parameters = Storage::bfloat16;
  if (machine.piece_product() != nullptr &&
      (256 + largest_magnitude(weights.zeros)) * largest_magnitude(weights.scales) < tame_limit)
    form.pieces = machine.pieces();
  return form;
}

void pack_blocks(const SimdTarget& simd, const BlockWeights& weights, const BlockLayout& layout,
                 std::byte* out) {
  const int64_t width = 2 * simd.lanes, words = layout.words();
  for (int64_t first = 0; first < weights.columns; first += width) {
    const int64_t count = std::min(width, weights.columns - first);
    if (count < width) std::memset(out, 0, layout.panel_bytes(width));
    for (int64_t block = 0; block < layout.blocks; ++block) {
      for (const std::span<const float> parameters : {weights.scales, weights.zeros}) {
        if (parameters.empty()) continue;
        float values[strip_columns] = {};
        for (int64_t i = 0; i < count; ++i) values[i] = parameters[(first + i) * layout.blocks + block];
        if (layout.parameters == Storage::floats) {
          std::memcpy(out, values, width * sizeof(float));
        } else {
          narrow(layout.parameters == Storage::float16 ? Half::float16 : Half::bfloat16, values,
                 reinterpret_cast<uint16_t*>(out), width);
        }
        out += width * layout.parameter_bytes();
      }
      simd.transpose({count, words},
                     {static_cast<const float*>(weights.words) + (first * layout.blocks + block) * words,
                      layout.blocks * words},
                     {reinterpret_cast<float*>(out), width});
      out += width * words * sizeof(uint32_t);
    }
  }
}

class RoundedProduct::Job final : public PanelJob {
 public:
  Job(const RoundedProduct& product, const Operands& operands, const RoundedGroup* left, int64_t rows)
      : product_(product), operands_(operands), left_(left), rows_(rows) {}

  void multiply(const PanelCall& call) override {
    const Epilogue& epilogue = operands_.epilogue;
    product_.kernel_->multiply(
        {.extent = {rows_, call.columns},
         .layout = product_.layout_,
         .left = left_,
         .panel = static_cast<const std::byte*>(operands_.panels) + product_.layout_.panel_bytes(call.column),
         .out = operands_.out.at(0, call.column),
         .bias = ConstRows{epilogue.bias}.at(0, call.column).data,
         .residual = epilogue.residual.at(0, call.column),
         .activation = epilogue.activation});
  }

  void finish(int64_t column, int64_t columns) override {
    operands_.finish_activation(*product_.simd_, {rows_, columns}, column);
  }

 private:
  const RoundedProduct& product_;
  Operands operands_;
  const RoundedGroup* left_;
  int64_t rows_;
};

RoundedProduct::RoundedProduct(const Machine& machine, const ProductSize& size, const BlockLayout& layout)
    : simd_(machine.simd),
      kernel_(&choose_block_kernel(machine)),
      layout_(layout),
      blocks_(machine, *kernel_, size) {}

int64_t RoundedProduct::shared_floats() const {
  return checked_multiply(round_up(blocks_.size().rows, block_tile_rows),
                          layout_.groups() * int64_t{sizeof(RoundedGroup) / sizeof(float)});
}

void RoundedProduct::round(const Parallel& parallel, ConstRows rows, float* shared) const {
  const ProductSize& size = blocks_.size();
  auto* const rounded = reinterpret_cast<RoundedGroup*>(shared);
  const int64_t groups = layout_.groups();
  for_runs(parallel, ceil_div(size.rows, block_tile_rows), block_tile_rows * size.depth,
           [&](int64_t first, int64_t count, std::byte*) {
             for (int64_t row = first * block_tile_rows;
                  row < std::min((first + count) * block_tile_rows, size.rows); ++row) {
               const int64_t in_tile = row % block_tile_rows;
               simd_->round_row(layout_, size.depth, rows.at(row).data,
                                rounded + (row - in_tile) * groups + in_tile);
             }
           });
}

void RoundedProduct::multiply(const Operands& operands, const ProductBlock& block,
                              const float* shared) const {
  Job job(*this, operands.from_row(block.row),
          reinterpret_cast<const RoundedGroup*>(shared) + block.row * layout_.groups(), block.rows);
  blocks_.multiply(job, block.rows, block.first_column, block.last_column);
}

void RoundedProduct::run(const Parallel& parallel, const Operands& operands, float* shared) const {
  round(parallel, operands.left.rows, shared);
  blocks_.for_blocks(parallel,
                     [&](const ProductBlock& block, std::byte*) { multiply(operands, block, shared); });
}

}  // namespace plait::kernels
