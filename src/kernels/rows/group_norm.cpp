#include "kernels/rows/group_norm.hpp"

#include <cmath>
#include <numeric>

#include "kernels/loops.hpp"

namespace plait::kernels {

void GroupNormalizer::measure(const Parallel& parallel, const float* in, const Statistics& statistics) const {
  const int64_t channels = size_.channels, pixels = size_.pixels;
  const auto divisor = static_cast<float>(pixels);
  if (!size_.channels_last) {
    return for_runs(parallel, size_.images * channels, pixels, [&](int64_t first, int64_t count, std::byte*) {
      const ConstRows rows{in + first * pixels, pixels};
      simd_->sum_rows({count, pixels}, rows, divisor, statistics.centres + first);
      simd_->spread_rows({count, pixels}, rows, statistics.centres + first, statistics.factors + first);
    });
  }
  const int64_t share = even_share(
      channels, std::max(ceil_div(channels * size_.images, parallel.threads()), task_elements / pixels),
      cache_line);
  const int64_t parts = ceil_div(channels, share);
  parallel.for_each(size_.images * parts, [&](int64_t task, std::byte*) {
    const int64_t image = task / parts, channel = task % parts * share, at = image * channels + channel;
    const Extent extent{pixels, std::min(share, channels - channel)};
    const ConstRows rows = ConstRows{in, channels}.at(image * pixels, channel);
    simd_->sum_columns(extent, rows, divisor, statistics.centres + at);
    simd_->spread_columns(extent, rows, statistics.centres + at, statistics.factors + at);
  });
}

void GroupNormalizer::join_groups(const Tensors& tensors, const Statistics& statistics) const {
  const int64_t members = size_.channels / size_.groups;
  const auto count = static_cast<double>(members);
  for (int64_t first = 0; first < size_.images * size_.channels; first += members) {
    const float* means = statistics.centres + first;
    const double mean = std::accumulate(means, means + members, 0.0) / count;
    double variance = 0;
    for (int64_t i = 0; i < members; ++i) {
      variance += statistics.factors[first + i] / static_cast<double>(size_.pixels) +
                  (means[i] - mean) * (means[i] - mean);
    }
    const double inverse = 1 / std::sqrt(variance / count + size_.epsilon);
    for (int64_t at = first; at < first + members; ++at) {
      statistics.centres[at] = static_cast<float>(mean);
      statistics.factors[at] = static_cast<float>(inverse * tensors.scale[at % size_.channels]);
      statistics.offsets[at] = tensors.bias[at % size_.channels];
    }
  }
}

void GroupNormalizer::apply(const Parallel& parallel, const Tensors& tensors,
                            const Statistics& statistics) const {
  const bool last = size_.channels_last;
  const Extent plane = last ? Extent{size_.pixels, size_.channels} : Extent{size_.channels, size_.pixels};
  for_blocks(parallel, size_.images, plane, 1, [&](const Block& block) {
    const int64_t row = block.plane * plane.rows + block.row;
    const ConstRows in = ConstRows{tensors.in, plane.columns}.at(row, block.column);
    const Rows out = Rows{tensors.out, plane.columns}.at(row, block.column);
    const int64_t at = block.plane * size_.channels + (last ? block.column : block.row);
    const auto by_channel = [&](const float* values) {
      return Elementwise::Operand{{values + at, last ? 0 : 1}, !last};
    };
    // Folding the mean into the offset would save a pass over L1, but cancel where the mean is large.
    simd_->elementwise(
        {Elementwise::Op::sub, block.extent, {in}, by_channel(statistics.centres), nullptr, out});
    simd_->elementwise({Elementwise::Op::multiply_add,
                        block.extent,
                        {out},
                        by_channel(statistics.factors),
                        statistics.offsets + at,
                        out});
  });
}

void GroupNormalizer::run(const Parallel& parallel, const Tensors& tensors) const {
  const int64_t count = size_.images * size_.channels;
  const Statistics statistics{tensors.workspace, tensors.workspace + count, tensors.workspace + 2 * count};
  measure(parallel, tensors.in, statistics);
  join_groups(tensors, statistics);
  apply(parallel, tensors, statistics);
}

}  // namespace plait::kernels
