#include "kernels/product/pack_bytes.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace plait::kernels {
namespace {

constexpr int64_t window = BytePanel::window;
constexpr int budget = BytePanel::budget;
constexpr int largest_weight = 127;

/// One column's weights in one window.
using Window = std::array<int16_t, window>;

/// The first depth of each four that share a budget, and the distances to all four.
constexpr int sharing_starts[] = {0, 2, 8, 10};
constexpr int sharing_distances[] = {0, 1, 4, 5};

bool are_bytes(const Window& weights, int start) {
  return std::all_of(std::begin(sharing_distances), std::end(sharing_distances), [&](int distance) {
    return weights[start + distance] == static_cast<int8_t>(weights[start + distance]);
  });
}

bool keep_budget(const Window& weights, int start) {
  int sum = 0, size = 0;
  for (const int distance : sharing_distances) {
    sum += weights[start + distance];
    size += std::abs(weights[start + distance]);
  }
  // These are twice the positive and the negative total. One below the budget, each weight is a byte too.
  return size + sum <= 2 * largest_weight && size - sum <= 2 * budget;
}

/// The corrections of one window of a panel, as BytePanel lays them out.
class Corrections {
 public:
  Corrections(int64_t width, std::vector<int8_t>& bytes)
      : width_(width), bytes_(bytes), first_(bytes.size()) {}

  int64_t count() const { return static_cast<int64_t>(bytes_.size() - first_) / (8 * width_); }

  /// Moves weight out of the four that start at `start` until they fit, from the largest, so that few change.
  void take_excess(int64_t column, Window& weights, int start) {
    for (const int sign : {1, -1}) {
      int excess = sign > 0 ? -largest_weight : -budget;
      for (const int distance : sharing_distances) excess += std::max(sign * weights[start + distance], 0);
      while (excess > 0) {
        int position = start;
        for (const int distance : sharing_distances) {
          if (sign * weights[start + distance] > sign * weights[position]) position = start + distance;
        }
        const int amount = std::min({excess, sign * weights[position], largest_weight});
        weights[position] = static_cast<int16_t>(weights[position] - sign * amount);
        excess -= amount;
        add(column, position, sign * amount);
      }
    }
  }

 private:
  /// Into the first pair of the column that has room.
  void add(int64_t column, int position, int amount) {
    for (int64_t pair = 0;; ++pair) {
      if (pair / 2 == count()) bytes_.resize(bytes_.size() + 8 * width_);
      int8_t* positions = &bytes_[first_ + pair / 2 * 8 * width_ + column * 4 + pair % 2 * 2];
      int8_t* amounts = positions + 4 * width_;
      if (amounts[1] != 0 || std::abs(amounts[0] + amount) > budget) continue;
      const int slot = amounts[0] != 0 ? 1 : 0;
      positions[slot] = static_cast<int8_t>(position);
      amounts[slot] = static_cast<int8_t>(amount);
      return;
    }
  }

  int64_t width_;
  std::vector<int8_t>& bytes_;
  size_t first_;
};

/// Appends the panel of `columns` columns from `first` on.
void append_panel(const ByteMatrices& matrices, bool for_dot_product, int64_t first, int64_t columns,
                  int64_t width, std::vector<int8_t>& bytes, std::vector<int32_t>& windows,
                  int32_t* column_sums) {
  const int64_t depth = matrices.taps * matrices.channels;
  const uint8_t sign_bit = matrices.levels.sign_bit();
  const size_t panel = bytes.size();
  bytes.resize(panel + round_up(depth, window) * width);
  for (int64_t start = 0, tap = 0, channel = 0; start < depth; start += window) {
    const int64_t count = std::min(window, depth - start);
    std::array<int64_t, window> offsets;
    for (int64_t k = 0; k < count; ++k) {
      offsets[k] = tap + channel * matrices.channel_stride;
      if (++channel == matrices.channels) channel = 0, ++tap;
    }
    Corrections corrections(width, bytes);
    for (int64_t column = 0; column < columns; ++column) {
      const uint8_t* source = matrices.data + (first + column) * matrices.column_stride;
      const int zero = matrices.levels.from(first + column).unsigned_zero();
      Window weights{};
      for (int64_t k = 0; k < count; ++k)
        weights[k] = static_cast<int16_t>((source[offsets[k]] ^ sign_bit) - zero);
      int64_t sum = column_sums[first + column];
      for (const int weight : weights) sum += weight;
      column_sums[first + column] = static_cast<int32_t>(sum);
      for (const int shared : sharing_starts) {
        const bool fits = for_dot_product ? are_bytes(weights, shared) : keep_budget(weights, shared);
        if (!fits) corrections.take_excess(column, weights, shared);
      }
      std::array<int8_t, window> narrow;
      for (int64_t k = 0; k < window; ++k) narrow[k] = static_cast<int8_t>(weights[k]);
      int8_t* target = &bytes[panel + start * width + column * 4];
      for (int64_t k = 0; k < window; k += 4) std::memcpy(target + k * width, &narrow[k], 4);
    }
    windows.insert(windows.end(), corrections.count(), static_cast<int32_t>(start));
  }
}

}  // namespace

BytePanels::BytePanels(const MicroKernel& kernel, const ByteMatrices& matrices,
                       FunctionRef<std::shared_ptr<void>(int64_t)> allocate)
    : starts_(1), column_sums_(matrices.groups * matrices.columns) {
  // The size is known only once the corrections are.
  std::vector<int8_t> bytes;
  bytes.reserve(2 * column_sums_.size() * matrices.taps * matrices.channels);
  for (int64_t group = 0; group < matrices.groups; ++group) {
    for (int64_t column = 0; column < matrices.columns; column += kernel.tile.columns) {
      append_panel(matrices, kernel.right == PanelFormat::bytes, group * matrices.columns + column,
                   std::min(kernel.tile.columns, matrices.columns - column), kernel.tile.columns, bytes,
                   windows_, column_sums_.data());
      starts_.push_back({std::ssize(bytes), std::ssize(windows_)});
    }
  }
  data_ = allocate(std::ssize(bytes));
  std::memcpy(data_.get(), bytes.data(), bytes.size());
}

BytePanel BytePanels::panel(int64_t index) const {
  const Start start = starts_[index];
  return {static_cast<const int8_t*>(data_.get()) + start.byte, windows_.data() + start.correction,
          starts_[index + 1].correction - start.correction};
}

int64_t BytePanels::bytes(int64_t index) const {
  return index + 1 < std::ssize(starts_) ? starts_[index + 1].byte - starts_[index].byte : 0;
}

}  // namespace plait::kernels
