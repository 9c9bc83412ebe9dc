#include "kernels/conv/integer_depthwise.hpp"

#include <numeric>
#include <utility>

#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

/// Three widened lines of this many elements, and one of sums, fit a 32 KiB L1.
constexpr int64_t line_elements = 1792;
/// A task widens two lines more than it computes.
constexpr int64_t most_task_lines = 32, fewest_thread_lines = 6;

}  // namespace

PairedFilters::PairedFilters(const SimdTarget& simd, const ByteMatrices& filters, int64_t row_taps)
    : column_sums_(filters.groups) {
  const int64_t row_pairs = ceil_div(row_taps, 2), count = filters.taps / row_taps * row_pairs;
  pairs_.resize(round_up(filters.groups, simd.lanes) * count);
  for (int64_t channel = 0; channel < filters.groups; ++channel) {
    const int64_t lane = channel % simd.lanes;
    for (int64_t tap = 0; tap < filters.taps; ++tap) {
      const int weight = filters.at(tap, 0, channel);
      const int64_t x = tap % row_taps, pair = tap / row_taps * row_pairs + x / 2;
      pairs_[(channel - lane) * count + pair * simd.lanes + lane] |= uint32_t{static_cast<uint16_t>(weight)}
                                                                     << (x % 2 * 16);
      column_sums_[channel] += weight;
    }
  }
}

IntegerDepthwise::IntegerDepthwise(const Machine& machine, const ConvSize& size, const PairedFilters& filters)
    : simd_(machine.simd),
      filters_(&filters),
      size_(size),
      row_pairs_(ceil_div(size.width.kernel, 2)),
      channels_(even_share(size.groups, SumBlock::columns, SumBlock::columns / 2)),
      pixels_(even_share(size.width.output, line_elements / channels_)) {
  const int64_t others =
      size.images * ceil_div(size.groups, channels_) * ceil_div(size.width.output, pixels_);
  int64_t bands = machine.threads > 1 ? ceil_div(4 * machine.threads, std::max<int64_t>(others, 1)) : 1;
  bands = std::max(bands, ceil_div(size.height.output, most_task_lines));
  // The products before and after give each thread some of the lines, so it gets the same ones here.
  if (size.images * size.height.output >= fewest_thread_lines * machine.threads)
    bands = round_up(bands, machine.threads / std::gcd<int64_t>(size.images, machine.threads));
  lines_ = even_share(size.height.output, ceil_div(size.height.output, bands));

  const int64_t spacing = std::gcd(size.width.stride, 2 * size.width.dilation);
  pixel_step_ = size.width.stride / spacing;
  pair_step_ = 2 * size.width.dilation / spacing;
  shares_pixels_ = positions(pixels_) <= pixels_ * row_pairs_;
  if (!shares_pixels_) pixel_step_ = 1, pair_step_ = pixels_;
}

size_t IntegerDepthwise::scratch_bytes() const {
  return (pixels_ + size_.height.kernel * positions(pixels_)) * channels_ * sizeof(uint32_t);
}

void IntegerDepthwise::widen_line(const Piece& piece, ConstBytes in, int64_t y, const Levels& levels,
                                  uint32_t* out) const {
  const Slide &height = size_.height, &width = size_.width;
  PairedPixels job{.count = shares_pixels_ ? positions(piece.pixels) : piece.pixels,
                   .channels = piece.channels,
                   .step = width.stride / pixel_step_,
                   .dilation = width.dilation,
                   .levels = levels};
  if (height.contains(y)) {
    job.line = in.at((piece.image * height.input + y) * width.input, piece.channel);
    job.width = width.input;
  }
  for (int64_t pair = 0; pair < (shares_pixels_ ? 1 : row_pairs_); ++pair) {
    job.first = width.source(piece.x, 2 * pair);
    job.out = {out + pair * pair_step_ * channels_, channels_};
    simd_->pair_pixels(job);
  }
}

void IntegerDepthwise::run_piece(const Piece& piece, ConstBytes in, const IntegerEpilogue& epilogue,
                                 std::byte* scratch) const {
  const Slide& height = size_.height;
  const Sums sums{reinterpret_cast<int32_t*>(scratch), channels_};
  const RowsOf<uint32_t> ring{reinterpret_cast<uint32_t*>(sums.at(pixels_).data),
                              positions(pixels_) * channels_};
  const Extent extent{piece.pixels, piece.channels};
  const int64_t pairs = height.kernel * row_pairs_;
  const uint32_t* inputs[PairedFilters::most_taps];
  int64_t held[PairedFilters::most_taps];  // the line in each slot of the ring
  std::fill_n(held, height.kernel, INT64_MIN);
  for (int64_t line = piece.first_line; line < piece.last_line; ++line) {
    checkpoint(piece.pixels * piece.channels);
    int64_t slot = line * height.stride / height.dilation % height.kernel;
    for (int64_t row = 0; row < height.kernel; ++row, slot = slot + 1 < height.kernel ? slot + 1 : 0) {
      const int64_t y = height.source(line, row);
      if (std::exchange(held[slot], y) != y) widen_line(piece, in, y, epilogue.left, ring.at(slot).data);
      for (int64_t pair = 0; pair < row_pairs_; ++pair)
        inputs[row * row_pairs_ + pair] = ring.at(slot, pair * pair_step_ * channels_).data;
    }
    simd_->sum_paired_taps(
        {extent, pairs, inputs, pixel_step_ * channels_, filters_->pairs() + piece.channel * pairs, sums});
    epilogue.apply(*simd_, (piece.image * height.output + line) * size_.width.output + piece.x, piece.channel,
                   extent, sums);
  }
}

void IntegerDepthwise::run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const {
  epilogue.rescale.column_sums = filters_->column_sums();
  const int64_t height = size_.height.output, width = size_.width.output;
  const int64_t slices = ceil_div(size_.groups, channels_), across = ceil_div(width, pixels_),
                bands = ceil_div(height, lines_);
  parallel.for_each(size_.images * bands * across * slices, [&](int64_t task, std::byte* scratch) {
    const int64_t channel = task % slices * channels_, x = task / slices % across * pixels_;
    const int64_t band = task / slices / across, line = band % bands * lines_;
    run_piece({band / bands, line, std::min(line + lines_, height), x, std::min(pixels_, width - x), channel,
               std::min(channels_, size_.groups - channel)},
              in, epilogue, scratch);
  });
}

}  // namespace plait::kernels
