#include "kernels/conv/winograd.hpp"

#include <cmath>

#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

constexpr int64_t points = WinogradTiles::points;
/// With this many tiles, transforming the weights is a twentieth of the work.
constexpr int64_t most_block_tiles = 102;
/// Deep enough to hide the loading and storing of sums; the transformed weights then take 144 KiB of L2 on
/// AVX2.
constexpr int64_t chunk_channels = 64;

int64_t count_tiles(const ConvSize& size) {
  return size.images * ceil_div(size.height.output, 4) * ceil_div(size.width.output, 4);
}

bool has_any(const uint8_t* marks, int64_t count) {
  return std::find(marks, marks + count, 1) != marks + count;
}

}  // namespace

double WinogradConv::relative_cost(const SimdTarget& simd, const ConvSize& size) {
  if (size.channels > longest_running_sum) return INFINITY;
  // Costs in vector multiply-adds, as measured on Zen 3.
  constexpr double input_transform = 260;
  constexpr double weight_transform = 180;
  constexpr double output_transform = 400;
  const auto tiles = static_cast<double>(count_tiles(size));
  const auto channels = static_cast<double>(size.channels);
  const auto channel_vectors = static_cast<double>(ceil_div(size.channels, simd.lanes));
  const auto filter_vectors = static_cast<double>(ceil_div(size.filters, simd.lanes));
  const double winograd =
      tiles * (input_transform * channel_vectors + output_transform * filter_vectors) +
      channels * filter_vectors *
          (points * std::max(tiles, 4.0) + weight_transform * (1 + tiles / most_block_tiles));
  return winograd / (9 * static_cast<double>(size.pixels()) * channels * filter_vectors);
}

WinogradConv::WinogradConv(const Machine& machine, const ConvSize& size, Storage storage)
    : simd_(machine.simd),
      size_(size),
      direct_(machine.with_threads(1), size, {storage}),
      tiles_(count_tiles(size)),
      block_tiles_(std::min(tiles_, even_share(tiles_, most_block_tiles, float_tile_rows))),
      strip_(simd_->panel_width),
      chunk_(even_share(size.channels, chunk_channels, channel_run)),
      input_stride_(staggered(block_tiles_ * chunk_)),
      weight_stride_(staggered(chunk_ * simd_->panel_width)),
      sum_stride_(staggered(block_tiles_ * simd_->panel_width)) {
  // Threads that take whole blocks each transform all the weights. Threads that share a block and take its
  // panels read each other's inputs from another core's cache instead, which costs less only for few tiles.
  // But a block of a wide layer is too long a task, and too large a copy for each thread.
  const bool is_wide = size.filters * size.channels > int64_t{256} * 256;
  if (!is_wide && tiles_ >= 2 * ceil_div(size.filters, simd_->panel_width) * machine.threads)
    own_tiles_ = ceil_div(tiles_, round_up(ceil_div(tiles_, block_tiles_), machine.threads));
  // A narrower strip multiplies less efficiently, but gives more threads a part of a shared block.
  while (own_tiles_ == 0 && strip_ > simd_->lanes && 2 * ceil_div(size.filters, strip_) <= machine.threads)
    strip_ /= 2;
  if (storage != Storage::floats) {
    widened_floats_ = round_up(std::max<int64_t>(direct_.product().scratch_bytes() / sizeof(float),
                                                 9 * channel_run * simd_->panel_width),
                               cache_line);
  }
}

int64_t WinogradConv::transformed_floats() const {
  return ceil_div(size_.channels, chunk_) * points * input_stride_;
}

int64_t WinogradConv::shared_floats() const {
  return transformed_floats() + round_up(block_tiles_, cache_line);
}

/// One for each tile of a block, behind its transformed inputs.
uint8_t* WinogradConv::uneven_marks(float* inputs) const {
  return reinterpret_cast<uint8_t*>(inputs + transformed_floats());
}

size_t WinogradConv::scratch_bytes() const {
  return (points * (weight_stride_ + sum_stride_) + widened_floats_ +
          (own_tiles_ > 0 ? shared_floats() : 0)) *
         sizeof(float);
}

WinogradTiles WinogradConv::tiles_from(int64_t first, int64_t count) const {
  return {size_.height, size_.width, first, std::min(count, tiles_ - first)};
}

/// Transformed inputs lie as [chunk of channels][point][tile][channel], the order in which the products read
/// them.
WinogradPoints WinogradConv::inputs_at(float* inputs, int64_t channel) const {
  return {inputs + channel / chunk_ * points * input_stride_, input_stride_, chunk_};
}

void WinogradConv::transform_inputs(const ConvOperands& operands, const WinogradTiles& tiles, float* inputs,
                                    int64_t place) const {
  const ScopedFloatMode flushing(flushing_float_mode);
  // A few tiles at a time, so that the transform finds in L1 what the screen has read.
  const int64_t group = std::max<int64_t>(chunk_channels * 2 / size_.channels, 1);
  for (int64_t done = 0; done < tiles.count; done += group) {
    const WinogradTiles few = tiles_from(tiles.first + done, std::min(group, tiles.count - done));
    simd_->winograd_screen({few, size_.channels, operands.in, operands.zeros},
                           uneven_marks(inputs) + place + done);
    for (int64_t channel = 0; channel < size_.channels; channel += chunk_) {
      simd_->winograd_input({few, std::min(chunk_, size_.channels - channel), operands.in.at(0, channel),
                             operands.zeros, inputs_at(inputs + (place + done) * chunk_, channel)});
    }
  }
}

void WinogradConv::multiply_strip(const ConvOperands& operands, int64_t tiles, float* inputs, int64_t filter,
                                  Rows weights, const WinogradPoints& sums, float* widened) const {
  const ScopedFloatMode flushing(flushing_float_mode);
  const int64_t width = sums.row_stride;
  const Panels panels = direct_.product().panels(operands.weights);
  const int64_t panel = filter - filter % simd_->panel_width, panel_width = panels.width(panel);

  for (int64_t channel = 0; channel < size_.channels; channel += chunk_) {
    const int64_t channels = std::min(chunk_, size_.channels - channel);
    for (int64_t start = 0; start < channels; start += channel_run) {
      const int64_t run = std::min(channel_run, channels - start);
      simd_->winograd_weights(
          {{run, width},
           {panels.floats(panel, 9 * (channel + start), 9 * run, widened) + (filter - panel), panel_width},
           weights.at(0, start * width)});
    }
    const WinogradPoints left = inputs_at(inputs, channel);
    const bool is_last = channel + channels == size_.channels && panel + panel_width >= size_.filters;
    simd_->float_product.multiply(
        {.extent = {tiles, width},
         .depth = channels,
         .left = {{left.data, left.row_stride}},
         .panel = weights.data,
         .out = {sums.data, width},
         .accumulate = channel > 0,
         .prefetch = is_last ? operands.weights : panels.at(panel, 9 * (channel + channels)),
         .prefetch_bytes = 9 * channels * panel_width * panels.element_bytes()},
        {points, left.point_stride, weights.stride, sums.point_stride});
  }
}

void WinogradConv::redo_uneven(const ConvOperands& operands, const WinogradTiles& tiles, const uint8_t* marks,
                               int64_t filter, float* scratch) const {
  if (!has_any(marks, tiles.count)) return;
  const int64_t filters = std::min(simd_->panel_width, size_.filters - filter);
  float* const widened = scratch + points * (weight_stride_ + sum_stride_);
  // Neighbouring tiles go together, which gives the product longer lines of pixels.
  constexpr int64_t most_pixels = 24;
  const float* pointers[9 * most_pixels];
  TileCursor at(tiles);
  for (int64_t tile = 0; tile < tiles.count;) {
    const TileCursor first = at;
    int64_t pixels = 0;
    while (tile < tiles.count && marks[tile] != 0 && pixels < most_pixels && (pixels == 0 || at.x > 0)) {
      pixels += at.columns();
      at.advance();
      ++tile;
    }
    for (int64_t row = 0; pixels > 0 && row < first.rows(); ++row) {
      direct_.run_block(operands,
                        {0, 1, first.corner() + row * first.width, pixels, filter, filter + filters},
                        reinterpret_cast<std::byte*>(pointers), reinterpret_cast<std::byte*>(widened));
    }
    if (pixels > 0) continue;
    at.advance();
    ++tile;
  }
}

void WinogradConv::finish_strip(const ConvOperands& operands, const WinogradTiles& tiles, float* inputs,
                                int64_t filter, float* scratch) const {
  const int64_t filters = std::min(strip_, size_.filters - filter);
  const WinogradPoints sums{scratch + points * weight_stride_, sum_stride_, round_up(filters, simd_->lanes)};
  float* const widened = scratch + points * (weight_stride_ + sum_stride_);
  multiply_strip(operands, tiles.count, inputs, filter, {scratch, weight_stride_}, sums, widened);
  const Epilogue& epilogue = operands.epilogue;
  simd_->winograd_output({tiles, filters, sums, epilogue.bias + filter, epilogue.residual.at(0, filter),
                          epilogue.activation, operands.out.at(0, filter)});
  if (strip_ == simd_->panel_width) redo_uneven(operands, tiles, uneven_marks(inputs), filter, scratch);
}

void WinogradConv::run(const Parallel& parallel, const ConvOperands& operands, float* shared) const {
  const int64_t panel_width = simd_->panel_width;
  const int64_t panels = ceil_div(size_.filters, panel_width);
  if (own_tiles_ > 0) {
    return parallel.for_each(ceil_div(tiles_, own_tiles_), [&](int64_t index, std::byte* bytes) {
      const WinogradTiles tiles = tiles_from(index * own_tiles_, own_tiles_);
      auto* scratch = reinterpret_cast<float*>(bytes);
      float* inputs = scratch + points * (weight_stride_ + sum_stride_) + widened_floats_;
      transform_inputs(operands, tiles, inputs, 0);
      for (int64_t panel = 0; panel < panels; ++panel)
        finish_strip(operands, tiles, inputs, panel * panel_width, scratch);
    });
  }
  for (int64_t start = 0; start < tiles_; start += block_tiles_) {
    const WinogradTiles tiles = tiles_from(start, block_tiles_);
    for_runs(parallel, tiles.count, points * size_.channels / 4,
             [&](int64_t first, int64_t count, std::byte*) {
               transform_inputs(operands, tiles_from(start + first, count), shared, first);
             });
    parallel.for_each(ceil_div(size_.filters, strip_), [&](int64_t strip, std::byte* scratch) {
      finish_strip(operands, tiles, shared, strip * strip_, reinterpret_cast<float*>(scratch));
    });
    // The direct algorithm takes only whole panels.
    if (strip_ == panel_width || !has_any(uneven_marks(shared), tiles.count)) continue;
    parallel.for_each(panels, [&](int64_t panel, std::byte* scratch) {
      redo_uneven(operands, tiles, uneven_marks(shared), panel * panel_width,
                  reinterpret_cast<float*>(scratch));
    });
  }
}

}  // namespace plait::kernels
