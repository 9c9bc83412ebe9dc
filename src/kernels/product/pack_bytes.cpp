#include "kernels/product/pack_bytes.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/product/byte_budget.hpp"

namespace plait::kernels {
namespace {

/// Up to this depth, adding the corrections to the sums takes longer than a budget saves. That is on x86,
/// where one instruction multiplies pairs of shorts.
constexpr int64_t deepest_in_shorts = 32;
/// A correction's amount costs as much as 1.5 weights, and shorts take 1.6 times as long as bytes in a
/// budget.
constexpr double most_amounts_per_weight = 0.4;
/// Columns that are packed together: a cache line of a source's row, and a multiple of every panel's width.
constexpr int64_t batch_columns = 64;

/// Some columns of the weights as unsigned bytes, in the order [column][tap][channel].
class ColumnBatch {
 public:
  ColumnBatch(const SimdTarget& simd, const ByteMatrices& matrices)
      : simd_(simd),
        matrices_(matrices),
        bytes_(std::min(batch_columns, matrices.columns) * matrices.depth()) {}

  void gather(int64_t first, int64_t count) {
    const int64_t depth = matrices_.depth(), taps = matrices_.taps, channels = matrices_.channels;
    const uint8_t* const source = matrices_.data + first * matrices_.column_stride;
    const uint8_t flip = matrices_.levels.sign_bit();
    if (matrices_.column_stride != depth) {
      other_.resize(bytes_.size());
      simd_.copy_bytes({depth, count}, {source, matrices_.channel_stride}, flip, {other_.data(), count});
      return simd_.transpose_bytes({depth, count}, {other_.data(), count}, {bytes_.data(), depth});
    }
    if (taps == 1) return simd_.copy_bytes({1, count * depth}, {source}, flip, {bytes_.data()});
    // With what follows them, a channel's taps are a row of at least 16, which transposes quickly.
    const int64_t wide = std::max<int64_t>(taps, 16);
    other_.resize(depth + wide + wide * channels);
    uint8_t* const by_tap = &other_[depth + wide];
    for (int64_t i = 0; i < count; ++i) {
      simd_.copy_bytes({1, depth}, {source + i * depth}, flip, {other_.data()});
      simd_.transpose_bytes({channels, wide}, {other_.data(), taps}, {by_tap, channels});
      std::memcpy(&bytes_[i * depth], by_tap, depth);
    }
  }

  ConstBytes column(int64_t index) const { return {&bytes_[index * matrices_.depth()], matrices_.depth()}; }

 private:
  const SimdTarget& simd_;
  const ByteMatrices& matrices_;
  std::vector<uint8_t> bytes_, other_;
};

/// Judged by the first few columns.
bool suits_budget(const SimdTarget& simd, const ByteMatrices& matrices) {
  const int64_t depth = matrices.depth(), count = std::min<int64_t>(matrices.columns, 4);
  if (depth > UINT16_MAX) return false;
  if (simd.needs.contains(feature::neon)) return true;
  if (depth <= deepest_in_shorts) return false;
  ColumnBatch batch(simd, matrices);
  batch.gather(0, count);
  std::vector<int8_t> fitted(round_up(depth, budget_stretch));
  std::vector<Correction> corrections;
  for (int64_t i = 0; i < count; ++i)
    fit_budget(batch.column(i).data, depth, matrices.levels.from(i).unsigned_zero(), fitted.data(),
               corrections);
  return static_cast<double>(4 * corrections.size()) <=
         most_amounts_per_weight * static_cast<double>(count * depth);
}

}  // namespace

const ByteMicroKernel& choose_byte_kernel(const Machine& machine, const ByteMatrices& matrices) {
  const auto suits = [&](const ByteMicroKernel& kernel) {
    if (kernel.right == PanelFormat::bytes_in_budget) return suits_budget(*machine.simd, matrices);
    // A tile kernel would spend most of its time and memory on the padding of a small matrix.
    const bool is_small =
        4 * matrices.columns < kernel.tile.columns || 4 * matrices.depth() < kernel.depth_unit;
    return (kernel.row_unit == 1 || !is_small || !machine.forced.empty()) && kernel.is_permitted();
  };
  Machine plain = machine;
  plain.forced = "plain";
  for (const Machine& offering : {machine, plain}) {
    for (const ByteMicroKernel& kernel : machine.simd->byte_products) {
      if (offering.offers(kernel) && suits(kernel)) return kernel;
    }
  }
  __builtin_unreachable();  // every target has the kernel on shorts
}

/// Makes each column of a panel by itself, and then interleaves them.
class BytePanels::Packer {
 public:
  Packer(BytePanels& panels, const SimdTarget& simd, const ByteMatrices& matrices)
      : panels_(panels),
        simd_(simd),
        matrices_(matrices),
        format_(panels.kernel_->right),
        width_(panels.kernel_->tile.columns),
        column_bytes_(panels.panel_bytes() / width_),
        columns_(width_ * column_bytes_ / sizeof(int16_t)) {}

  /// `first` counts the columns of all groups.
  void pack(ConstBytes weights, int64_t first, int64_t count, void* panel) {
    int32_t* const sums = &panels_.column_sums_[first];
    simd_.sum_bytes({count, matrices_.depth()}, weights, sums);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t zero = matrices_.levels.from(first + i).unsigned_zero();
      sums[i] = static_cast<int32_t>(sums[i] - zero * matrices_.depth());
      convert(weights.at(i).data, zero, first + i, &columns_[i * column_bytes_ / sizeof(int16_t)]);
    }
    std::fill(columns_.begin() + count * column_bytes_ / 2, columns_.end(), 0);
    interleave(panel);
  }

 private:
  void convert(const uint8_t* weights, int32_t zero, int64_t column, int16_t* out) {
    const int64_t depth = matrices_.depth();
    if (format_ == PanelFormat::shorts) {
      for (int64_t k = 0; k < depth; ++k) out[k] = static_cast<int16_t>(weights[k] - zero);
    } else if (format_ == PanelFormat::bytes_in_budget) {
      fit_budget(weights, depth, zero, reinterpret_cast<int8_t*>(out), panels_.corrections_);
      panels_.correction_starts_.push_back(std::ssize(panels_.corrections_));
    } else {
      const uint8_t middle = format_ == PanelFormat::unsigned_bytes ? 0 : 0x80;
      simd_.copy_bytes({1, depth}, {weights}, middle, {reinterpret_cast<uint8_t*>(out)});
      if (middle == zero) return;
      panels_.shifts_.resize(panels_.column_sums_.size());
      panels_.shifts_[column] = middle - zero;
    }
  }

  void interleave(void* panel) const {
    if (format_ != PanelFormat::bytes_by_eight) {
      const int64_t words = column_bytes_ / 4;
      return simd_.transpose({width_, words}, {reinterpret_cast<const float*>(columns_.data()), words},
                             {static_cast<float*>(panel), width_});
    }
    for (int64_t i = 0; i < width_; ++i) {
      simd_.copy_bytes({column_bytes_ / 8, 8},
                       {reinterpret_cast<const uint8_t*>(columns_.data()) + i * column_bytes_, 8}, 0,
                       {static_cast<uint8_t*>(panel) + 8 * i, 8 * width_});
    }
  }

  BytePanels& panels_;
  const SimdTarget& simd_;
  const ByteMatrices& matrices_;
  PanelFormat format_;
  int64_t width_, column_bytes_;
  std::vector<int16_t> columns_;  // of one panel; beyond the true depth they stay zero
};

BytePanels::BytePanels(const Machine& machine, const ByteMatrices& matrices, Allocator allocate)
    : kernel_(&choose_byte_kernel(machine, matrices)),
      depth_(round_up(matrices.depth(), kernel_->depth_unit)),
      panel_bytes_(depth_ * kernel_->tile.columns * (kernel_->right == PanelFormat::shorts ? 2 : 1)),
      column_sums_(matrices.groups * matrices.columns),
      correction_starts_(1) {
  const int64_t width = kernel_->tile.columns;
  data_ = allocate(matrices.groups * ceil_div(matrices.columns, width) * panel_bytes());
  auto* panel = static_cast<std::byte*>(data_.get());
  ColumnBatch batch(*machine.simd, matrices);
  Packer packer(*this, *machine.simd, matrices);
  for (int64_t group = 0; group < matrices.groups; ++group) {
    for (int64_t column = 0; column < matrices.columns; column += width, panel += panel_bytes()) {
      const int64_t first = group * matrices.columns + column, rest = matrices.columns - column;
      if (column % batch_columns == 0) batch.gather(first, std::min(batch_columns, rest));
      packer.pack(batch.column(column % batch_columns), first, std::min(width, rest), panel);
    }
  }
  corrections_.shrink_to_fit();
}

}  // namespace plait::kernels
