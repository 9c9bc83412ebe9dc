#include "kernels/winograd.hpp"

#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

constexpr int64_t points = WinogradTiles::points;
constexpr int64_t cache_line = 16;

int64_t count_tiles(const ConvSize& size) {
  return size.images * ceil_div(size.height.output, 4) * ceil_div(size.width.output, 4);
}

/// An odd number of cache lines, so that the 36 points fall into different sets of the cache.
int64_t point_stride(int64_t floats) { return (ceil_div(floats, cache_line) | 1) * cache_line; }

}  // namespace

bool WinogradConv::pays(const Inner& inner, const ConvSize& size) {
  // Costs in vector multiply-adds, as measured on Zen 3.
  constexpr double input_transform = 260;
  constexpr double weight_transform = 150;
  constexpr double output_transform = 400;
  const auto tiles = static_cast<double>(count_tiles(size));
  const auto channels = static_cast<double>(size.channels);
  const auto channel_vectors = static_cast<double>(ceil_div(size.channels, inner.lanes));
  const auto filter_vectors = static_cast<double>(ceil_div(size.filters, inner.lanes));
  const double winograd =
      tiles * (input_transform * channel_vectors + output_transform * filter_vectors) +
      channels * filter_vectors * (points * std::max(tiles, 4.0) + weight_transform * (1 + tiles / 48));
  return winograd * tune("WP", 100) / 100 <
         9 * static_cast<double>(size.pixels()) * channels * filter_vectors;
}

WinogradConv::WinogradConv(const Machine& machine, const ConvSize& size)
    : inner_(machine.inner), size_(size), tiles_(count_tiles(size)) {
  block_tiles_ = std::min(tiles_, even_share(tiles_, tune("WT", 102), Inner::tile_rows));
  chunk_ =
      std::min(round_up(size.channels, cache_line), even_share(size.channels, tune("WC", 64), channel_run));

  input_stride_ = point_stride(block_tiles_ * chunk_);
  weight_stride_ = point_stride(chunk_ * inner_->panel_width);
  sum_stride_ = point_stride(block_tiles_ * inner_->panel_width);
  // With many blocks each thread takes whole ones. With few, all work on one block and take its panels.
  shares_inputs_ =
      ceil_div(tiles_, block_tiles_) < tune("WS", 4) || size.filters * size.channels >= 256 * 256;
}

int64_t WinogradConv::shared_floats() const {
  return shares_inputs_ ? ceil_div(size_.channels, chunk_) * points * input_stride_ : 0;
}

size_t WinogradConv::scratch_bytes() const {
  const int64_t chunks = shares_inputs_ ? 0 : ceil_div(size_.channels, chunk_);
  return (points * weight_stride_ + points * (sum_stride_ + chunks * input_stride_)) * sizeof(float);
}

WinogradTiles WinogradConv::block(int64_t index) const {
  return {size_.height, size_.width, index * block_tiles_,
          std::min(block_tiles_, tiles_ - index * block_tiles_)};
}

/// Transformed inputs lie as [chunk of channels][point][tile][channel], the order in which the products read
/// them.
WinogradPoints WinogradConv::inputs_at(float* inputs, int64_t channel) const {
  return {inputs + channel / chunk_ * points * input_stride_, input_stride_, chunk_};
}

void WinogradConv::transform_inputs(const ConvOperands& operands, const WinogradTiles& tiles,
                                    float* inputs) const {
  for (int64_t channel = 0; channel < size_.channels; channel += chunk_) {
    inner_->winograd_input({tiles, std::min(chunk_, size_.channels - channel), operands.in.at(0, channel),
                            operands.zeros, inputs_at(inputs, channel)});
  }
}

void WinogradConv::finish_panel(const ConvOperands& operands, const WinogradTiles& tiles, float* inputs,
                                int64_t filter, float* scratch) const {
  const int64_t filters = std::min(inner_->panel_width, size_.filters - filter);
  const int64_t width = round_up(filters, inner_->lanes);
  const Rows weights{scratch, weight_stride_};
  const WinogradPoints sums{scratch + points * weight_stride_, sum_stride_, width};
  const float* panel = operands.weights + filter * 9 * size_.channels;

  for (int64_t channel = 0; channel < size_.channels; channel += chunk_) {
    const int64_t channels = std::min(chunk_, size_.channels - channel);
    const float* taps = panel + channel * 9 * width;
    for (int64_t start = 0; start < channels; start += channel_run) {
      inner_->winograd_weights({std::min(channel_run, channels - start) * width, taps + start * 9 * width,
                                weights.at(0, start * width)});
    }
    const WinogradPoints left = inputs_at(inputs, channel);
    const bool is_last = channel + channels == size_.channels && filter + filters == size_.filters;
    const int64_t chunk_size = channels * 9 * width;
    inner_->multiply({.extent = {tiles.count, width},
                      .depth = channels,
                      .left = {{left.data, left.row_stride}},
                      .panel = weights.data,
                      .out = {sums.data, width},
                      .accumulate = channel > 0,
                      .prefetch = is_last ? operands.weights : taps + chunk_size,
                      .prefetch_bytes = chunk_size * static_cast<int64_t>(sizeof(float))},
                     {points, left.point_stride, weights.stride, sums.point_stride});
  }
  const Epilogue& epilogue = operands.epilogue;
  inner_->winograd_output({tiles, filters, sums, epilogue.bias + filter, epilogue.residual.at(0, filter),
                           epilogue.activation, operands.out.at(0, filter)});
}

void WinogradConv::run(const Workforce& workforce, const ConvOperands& operands, float* shared) const {
  const int64_t blocks = ceil_div(tiles_, block_tiles_);
  const int64_t panel_width = inner_->panel_width;
  if (!shares_inputs_) {
    return workforce.for_each(blocks, [&](int64_t index, std::byte* bytes) {
      auto* scratch = reinterpret_cast<float*>(bytes);
      float* inputs = scratch + points * weight_stride_ + points * sum_stride_;
      transform_inputs(operands, block(index), inputs);
      for (int64_t filter = 0; filter < size_.filters; filter += panel_width) {
        finish_panel(operands, block(index), inputs, filter, scratch);
      }
    });
  }
  for (int64_t index = 0; index < blocks; ++index) {
    const WinogradTiles tiles = block(index);
    for_runs(workforce, tiles.count, points * size_.channels / 4,
             [&](int64_t first, int64_t count, std::byte*) {
               transform_inputs(operands, {tiles.height, tiles.width, tiles.first + first, count},
                                shared + first * chunk_);
             });
    workforce.for_each(ceil_div(size_.filters, panel_width), [&](int64_t panel, std::byte* scratch) {
      finish_panel(operands, tiles, shared, panel * panel_width, reinterpret_cast<float*>(scratch));
    });
  }
}

}  // namespace plait::kernels
