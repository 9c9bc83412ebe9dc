#include "kernels/conv/integer_conv.hpp"

#include <cstring>

#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

/// A block of one group. The micro-kernel takes the whole depth in one call.
class ByteJob final : public PanelJob {
 public:
  /// What all the blocks of a run share.
  struct Shared {
    const SimdTarget& simd;
    const ByteMicroKernel& kernel;
    const BytePanels& weights;
    const IntegerEpilogue& epilogue;
    int64_t columns;  ///< of a group
  };

  ByteJob(const Shared& shared, int64_t group, const ProductBlock& block, ConstBytes left, Sums sums)
      : shared_(shared),
        group_(group),
        block_(block),
        left_(left),
        sums_(sums),
        panel_(group * ceil_div(shared.columns, shared.kernel.tile.columns) +
               block.first_column / shared.kernel.tile.columns) {}

  void multiply(const PanelCall& call) override {
    const BytePanels& weights = shared_.weights;
    const BytePanel panel = weights.panel(panel_);
    shared_.kernel.multiply({.rows = block_.rows,
                             .depth = call.depth,
                             .left = left_,
                             .panel = panel,
                             .out = sums_.at(0, (call.column - block_.first_column) % SumBlock::columns),
                             .prefetch = panel.data + weights.bytes(panel_),
                             .prefetch_bytes = weights.bytes(panel_ + 1)});
    ++panel_;
  }

  void finish(int64_t column, int64_t columns) override {
    shared_.epilogue.apply(shared_.simd, block_.row, group_ * shared_.columns + column,
                           {block_.rows, columns}, sums_);
  }

 private:
  const Shared& shared_;
  int64_t group_;
  const ProductBlock& block_;
  ConstBytes left_;
  Sums sums_;
  int64_t panel_;  // the next to be multiplied
};

}  // namespace

IntegerConv::IntegerConv(const Machine& machine, const ConvSize& size, bool is_signed)
    : simd_(machine.simd),
      kernel_(machine.byte_product),
      size_(size),
      depth_(round_up(size.taps() * size.channels, BytePanel::window)),
      blocks_(machine, *kernel_,
              {.groups = size.groups, .rows = size.pixels(), .columns = size.filters, .depth = depth_}),
      reads_in_place_(size.is_pointwise() && depth_ == size.channels && !is_signed) {}

size_t IntegerConv::scratch_bytes() const {
  return SumBlock::bytes + (reads_in_place_ ? 0 : blocks_.most_rows() * depth_);
}

ConstBytes IntegerConv::gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count,
                               uint8_t* out) const {
  if (reads_in_place_) return in.at(first);
  const Slide height = size_.height, width = size_.width;
  const int64_t channels = size_.channels;
  const int padding = levels.unsigned_zero() ^ levels.sign_bit();
  const bool taps_touch = width.dilation == 1 && in.stride == channels;
  int64_t x = first % width.output, y = first / width.output % height.output;
  ConstBytes image = in.at(first / width.output / height.output * height.input * width.input);
  // What follows a row's taps is left as it is: its weights are zero.
  for (uint8_t* row = out; row < out + count * depth_; row += depth_) {
    const TapRange down = height.taps_inside(y), across = width.taps_inside(x);
    if (down.count() * across.count() < size_.taps()) std::memset(row, padding, depth_);
    const int64_t run = taps_touch ? across.count() : 1;
    for (int64_t i = down.first; i < down.last; ++i) {
      for (int64_t j = across.first; j < across.last; j += run) {
        std::memcpy(row + (i * width.kernel + j) * channels,
                    image.at(height.source(y, i) * width.input + width.source(x, j)).data, run * channels);
      }
    }
    if (++x < width.output) continue;
    x = 0;
    if (++y < height.output) continue;
    y = 0;
    image = image.at(height.input * width.input);
  }
  if (levels.is_signed) simd_->flip_signs(count * depth_, out);
  return {out, depth_};
}

void IntegerConv::run(const Parallel& parallel, ConstBytes in, const BytePanels& weights,
                      IntegerEpilogue epilogue) const {
  epilogue.rescale.column_sums = weights.column_sums();
  const ByteJob::Shared shared{*simd_, *kernel_, weights, epilogue, size_.filters};
  blocks_.for_blocks(parallel, [&](const ProductBlock& block, std::byte* scratch) {
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      const ConstBytes left = gather(in.at(0, group * size_.channels), epilogue.left, block.row, block.rows,
                                     reinterpret_cast<uint8_t*>(scratch + SumBlock::bytes));
      ByteJob job(shared, group, block, left, SumBlock::at(scratch));
      blocks_.multiply(job, block.rows, block.first_column, block.last_column);
    }
  });
}

IntegerDepthwise::IntegerDepthwise(const Machine& machine, const ConvSize& size)
    : simd_(machine.simd), size_(size) {
  const int64_t input_rows = machine.l2_floats / 2 / std::max<int64_t>(size.width.input * size.groups, 1);
  const int64_t reach = (size.height.kernel - 1) * size.height.dilation;
  const int64_t rows_of_a_thread = ceil_div(size.images * size.height.output, machine.threads);
  band_rows_ =
      even_share(size.height.output, std::min((input_rows - reach) / size.height.stride, rows_of_a_thread));
}

int64_t IntegerDepthwise::band_floats() const {
  const Slide& height = size_.height;
  const int64_t rows = height.source(band_rows_ - 1, height.kernel - 1) - height.source(0, 0) + 1;
  return round_up(std::min(rows, height.input) * size_.width.input * size_.groups, cache_line);
}

size_t IntegerDepthwise::scratch_bytes() const {
  return (band_floats() + round_up(size_.width.output * size_.groups, cache_line)) * sizeof(float) +
         2 * DepthwiseRow::tile * size_.taps() * sizeof(float*);
}

void IntegerDepthwise::run(const Parallel& parallel, ConstBytes in, const float* weights, const float* zeros,
                           const IntegerEpilogue& epilogue) const {
  const Slide &height = size_.height, &width = size_.width;
  const int64_t channels = size_.groups;
  const int64_t bands = ceil_div(height.output, band_rows_);
  parallel.for_each(size_.images * bands, [&](int64_t task, std::byte* scratch) {
    const int64_t image = task / bands, first = task % bands * band_rows_,
                  last = std::min(first + band_rows_, height.output);
    const int64_t top = std::clamp<int64_t>(height.source(first, 0), 0, height.input);
    Slide part = height;
    part.input = std::clamp(height.source(last - 1, height.kernel - 1) + 1, top, height.input) - top;
    part.pad_begin += top;

    const Rows inputs{reinterpret_cast<float*>(scratch), channels},
        line{inputs.data + band_floats(), channels};
    const Sums sums{reinterpret_cast<int32_t*>(line.data), channels};
    const Extent extent{width.output, channels};
    auto* pointers =
        reinterpret_cast<const float**>(line.data + round_up(width.output * channels, cache_line));
    simd_->dequantize({part.input * width.input, channels}, in.at((image * height.input + top) * width.input),
                      epilogue.left.unscaled(), inputs);
    for (int64_t y = first; y < last; ++y) {
      simd_->depthwise({{part, width, channels, y, inputs, line}, 1, weights, zeros, zeros, {}, pointers});
      simd_->add_whole({1, width.output * channels}, line, false, sums);
      epilogue.apply(*simd_, (image * height.output + y) * width.output, 0, extent, sums);
    }
  });
}

}  // namespace plait::kernels
