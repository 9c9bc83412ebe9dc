#include "kernels/rows/resample_axis.hpp"

#include "kernels/loops.hpp"
#include "kernels/product/float_product.hpp"

namespace plait::kernels {

void AxisResampler::add_output(int64_t first, std::span<const double> weights) {
  outputs_.push_back({first, std::ssize(weights), weights_.size()});
  for (const double weight : weights) weights_.push_back(static_cast<float>(weight));
}

inline void AxisResampler::resample(const Output& output, int64_t columns, const float* in,
                                    float* out) const {
  const float* weights = weights_.data() + output.weights;
  in += output.first * inner_;
  // A call to the vector code is not worth a few columns.
  if (inner_ < cache_line / 2 && output.count <= longest_running_sum) {
    for (int64_t column = 0; column < columns; ++column) {
      float sum = weights[0] * in[column];
      for (int64_t tap = 1; tap < output.count; ++tap) sum += weights[tap] * in[tap * inner_ + column];
      out[column] = sum;
    }
  } else if (output.count == 1 && weights[0] == 1) {
    std::copy_n(in, columns, out);
  } else {
    multiply_unpacked(
        *simd_,
        {.extent = {1, columns}, .depth = output.count, .left = {{weights}}, .panel = in, .out = {out}},
        {inner_, simd_->panel_width});
  }
}

void AxisResampler::run(const Parallel& parallel, const float* in, float* out) const {
  const auto count = std::ssize(outputs_);
  if (inner_ == 1 && outputs_.size() == weights_.size()) {
    // Along the rows, each output takes one element.
    return for_blocks(parallel, 1, {outer_, count}, 1, [&](const Block& block) {
      for (int64_t row = block.row; row < block.row + block.extent.rows; ++row) {
        const float* const from = in + row * length_;
        float* const to = out + row * count;
#pragma GCC unroll 4
        for (int64_t x = block.column; x < block.column + block.extent.columns; ++x)
          to[x] = weights_[x] * from[outputs_[x].first];
      }
    });
  }
  for_blocks(parallel, outer_, {count, inner_}, 1, [&](const Block& block) {
    for (int64_t row = block.row; row < block.row + block.extent.rows; ++row) {
      resample(outputs_[row], block.extent.columns, in + block.plane * length_ * inner_ + block.column,
               out + (block.plane * count + row) * inner_ + block.column);
    }
  });
}

}  // namespace plait::kernels
