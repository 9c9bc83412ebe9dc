#include "kernels/conv/integer_conv.hpp"

#include <cstring>

#include "base/memory.hpp"

namespace plait::kernels {

/// A block of one group. The micro-kernel takes the whole depth in one call. The scratch memory holds the
/// sums, the gathered rows, and those rows widened, or transposed for the corrections.
class IntegerConv::Job final : public PanelJob {
 public:
  Job(const IntegerConv& conv, ConstBytes in, const IntegerEpilogue& epilogue, int64_t group,
      const ProductBlock& block, std::byte* scratch)
      : simd_(*conv.simd_),
        weights_(*conv.weights_),
        epilogue_(epilogue),
        block_(block),
        first_filter_(group * conv.size_.filters),
        next_panel_(group * ceil_div(conv.size_.filters, weights_.kernel().tile.columns) +
                    block.first_column / weights_.kernel().tile.columns),
        sums_(SumBlock::at(scratch)),
        converted_(reinterpret_cast<uint8_t*>(scratch + SumBlock::bytes + conv.gathered_bytes())),
        left_(conv.gather(in.at(0, group * conv.size_.channels), epilogue.left, block.row, block.rows,
                          reinterpret_cast<uint8_t*>(scratch + SumBlock::bytes))),
        depth_bytes_(weights_.depth()),
        fetched_bytes_(block.row == 0 || !conv.blocks_.weights_fit() ? weights_.panel_bytes() : 0) {
    const Extent extent{block.rows, conv.size_.taps() * conv.size_.channels};
    if (weights_.shifts() != nullptr) simd_.sum_bytes(extent, left_, row_sums_);
    if (!weights_.corrections().empty())
      simd_.transpose_bytes(extent, left_, {converted_, Corrections::most_rows});
    if (weights_.kernel().left != LeftFormat::copied_shorts) return;
    simd_.widen_bytes(extent, left_, {reinterpret_cast<int16_t*>(converted_), weights_.depth()});
    depth_bytes_ *= 2;
    left_ = {converted_, depth_bytes_};
  }

  void multiply(const PanelCall& call) override {
    weights_.kernel().multiply({.rows = block_.rows,
                                .is_narrow = call.columns <= simd_.lanes,
                                .depth = depth_bytes_,
                                .left = left_,
                                .panel = weights_.panel(next_panel_),
                                .out = sums_.at(0, (call.column - block_.first_column) % SumBlock::columns),
                                .prefetch = weights_.panel(next_panel_ + 1),
                                .prefetch_bytes = fetched_bytes_});
    ++next_panel_;
  }

  void finish(int64_t column, int64_t columns) override {
    const Extent extent{block_.rows, columns};
    const int64_t filter = first_filter_ + column;
    if (weights_.shifts() != nullptr)
      simd_.add_outer_product(extent, row_sums_, weights_.shifts() + filter, sums_);
    if (!weights_.corrections().empty())
      simd_.correct(
          {extent, converted_, weights_.corrections().data(), weights_.correction_starts() + filter, sums_});
    epilogue_.apply(simd_, block_.row, filter, extent, sums_);
  }

 private:
  const SimdTarget& simd_;
  const BytePanels& weights_;
  const IntegerEpilogue& epilogue_;
  const ProductBlock& block_;
  int64_t first_filter_, next_panel_;
  Sums sums_;
  uint8_t* converted_;
  ConstBytes left_;
  int64_t depth_bytes_;
  int64_t fetched_bytes_;  // of each next panel: none once the weights are in the cache
  int32_t row_sums_[SumBlock::rows];
};

IntegerConv::IntegerConv(const Machine& machine, const ConvSize& size, const BytePanels& weights)
    : simd_(machine.simd),
      weights_(&weights),
      size_(size),
      blocks_(
          machine, weights.kernel(),
          {.groups = size.groups, .rows = size.pixels(), .columns = size.filters, .depth = weights.depth()}),
      inner_first_(ceil_div(size.width.pad_begin, size.width.stride)),
      inner_last_(
          ceil_div(size.width.input - size.width.source(0, size.width.kernel - 1), size.width.stride)) {}

int64_t IntegerConv::gathered_bytes() const {
  return round_up(blocks_.most_rows() * weights_->depth(), memory_alignment);
}

size_t IntegerConv::scratch_bytes() const {
  const bool widens = weights_->kernel().left == LeftFormat::copied_shorts;
  const int64_t transposed = weights_->corrections().empty() ? 0 : Corrections::most_rows * weights_->depth();
  return SumBlock::bytes + gathered_bytes() + (widens ? 2 * gathered_bytes() : transposed);
}

void IntegerConv::gather_taps(ConstBytes line, const Levels& levels, int64_t x, int64_t count,
                              Bytes out) const {
  const Slide& width = size_.width;
  const int64_t channels = size_.channels;
  const int64_t run = width.dilation == 1 && line.stride == channels ? width.kernel : 1;
  const auto copy = [&](int64_t first, int64_t pixels, TapRange taps) {
    for (int64_t tap = taps.first; tap < taps.last; tap += run) {
      simd_->copy_bytes({pixels, std::min(run, taps.last - tap) * channels},
                        {line.at(width.source(first, tap)).data, width.stride * line.stride},
                        levels.sign_bit(), out.at(first - x, tap * channels));
    }
  };
  for (int64_t next = x; next < x + count;) {
    if (line.data != nullptr && next >= inner_first_ && next < inner_last_) {
      const int64_t pixels = std::min(x + count, inner_last_) - next;
      copy(next, pixels, {0, width.kernel});
      next += pixels;
      continue;
    }
    std::memset(out.at(next - x).data, levels.unsigned_zero(), width.kernel * channels);
    if (line.data != nullptr) copy(next, 1, width.taps_inside(next));
    ++next;
  }
}

// What follows a row's taps is left as it is: its weights are zero.
ConstBytes IntegerConv::gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count,
                               uint8_t* out) const {
  const ByteMicroKernel& kernel = weights_->kernel();
  const Bytes rows{out, weights_->depth()};
  if (size_.is_pointwise()) {
    const bool is_whole = kernel.left == LeftFormat::copied_shorts ||
                          (rows.stride == size_.channels && count % kernel.row_unit == 0);
    if (is_whole && !levels.is_signed) return in.at(first);
    simd_->copy_bytes({count, size_.channels}, in.at(first), levels.sign_bit(), rows);
    return rows;
  }
  const Slide &height = size_.height, &width = size_.width;
  for (int64_t done = 0; done < count;) {
    const int64_t line = (first + done) / width.output, x = first + done - line * width.output;
    const int64_t image = line / height.output, pixels = std::min(count - done, width.output - x);
    for (int64_t tap = 0; tap < height.kernel; ++tap) {
      const int64_t y = height.source(line - image * height.output, tap);
      gather_taps(height.contains(y) ? in.at((image * height.input + y) * width.input) : ConstBytes(), levels,
                  x, pixels, rows.at(done, tap * width.kernel * size_.channels));
    }
    done += pixels;
  }
  return rows;
}

void IntegerConv::run(const Parallel& parallel, ConstBytes in, IntegerEpilogue epilogue) const {
  epilogue.rescale.column_sums = weights_->column_sums();
  blocks_.for_blocks(parallel, [&](const ProductBlock& block, std::byte* scratch) {
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      Job job(*this, in, epilogue, group, block, scratch);
      blocks_.multiply(job, block.rows, block.first_column, block.last_column);
    }
  });
}

}  // namespace plait::kernels
