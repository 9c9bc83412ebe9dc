#include "backends/cpu/trees/feature_keys.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace plait::cpu {
namespace {

/// Neighbouring floats have neighbouring keys, and both zeros have one.
int32_t key_of(float value, std::span<const double> /*thresholds*/ = {}) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t sign = bits >> 31;
  return ((bits & INT32_MAX) ^ sign) - sign;
}

/// Odd for a threshold, and even between two.
int32_t key_of(double value, std::span<const double> thresholds) {
  const auto next = std::ranges::lower_bound(thresholds, value);
  return static_cast<int32_t>(2 * (next - thresholds.begin())) +
         (next != thresholds.end() && *next == value ? 1 : 0);
}

float nearest_float(double value) {
  constexpr double largest = std::numeric_limits<float>::max();
  return static_cast<float>(std::isinf(value) ? value : std::clamp(value, -largest, largest));
}

}  // namespace

FeatureKeys::FeatureKeys(const Trees& trees, DataType type) : is_wide_(type == DataType::float64) {
  if (!is_wide_) return;
  for (const Trees::Branch& branch : trees.branches) {
    std::vector<double>& list = thresholds_[branch.feature];
    if (!std::isnan(branch.threshold)) list.push_back(branch.threshold);
    for (const double member : trees.members_of(branch)) list.push_back(member);
  }
  for (auto& [feature, list] : thresholds_) {
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
  }
}

int32_t FeatureKeys::at_most(int32_t feature, double threshold) const {
  if (is_wide_) return key_of(threshold, thresholds_.at(feature));
  const float nearest = nearest_float(threshold);
  return key_of(nearest) - (nearest > threshold ? 1 : 0);
}

int32_t FeatureKeys::below(int32_t feature, double threshold) const {
  return at_most(feature, threshold) - (is_wide_ || nearest_float(threshold) == threshold ? 1 : 0);
}

int32_t FeatureKeys::column(int32_t feature, bool nan_is_highest) {
  const auto [entry, is_new] = positions_.emplace(std::pair(feature, nan_is_highest), columns_.size());
  if (is_new)
    columns_.push_back({feature, nan_is_highest ? INT32_MAX : INT32_MIN,
                        is_wide_ ? thresholds_.at(feature) : std::span<double>()});
  return entry->second;
}

template <class T>
void FeatureKeys::write(const T* features, int64_t rows, int64_t width, int32_t* keys, int64_t stride) const {
  for (const Column& column : columns_) {
    for (int64_t row = 0; row < rows; ++row) {
      const T value = features[row * width + column.feature];
      keys[row] = std::isnan(value) ? column.nan_key : key_of(value, column.thresholds);
    }
    keys += stride;
  }
}

template void FeatureKeys::write(const float*, int64_t, int64_t, int32_t*, int64_t) const;
template void FeatureKeys::write(const double*, int64_t, int64_t, int32_t*, int64_t) const;

}  // namespace plait::cpu
