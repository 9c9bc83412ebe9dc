// Turns features into 32-bit keys that compare with bounds exactly as the features do with their thresholds.
#pragma once

#include <map>

#include "ops/ml/forest.hpp"

namespace plait::cpu {

/// A float32's key is its rank among all floats. A float64's is its rank among the thresholds of its feature.
/// Each column of keys belongs to one feature, and gives NaN either the lowest key or the highest.
class FeatureKeys {
 public:
  FeatureKeys(const Trees& trees, DataType type);

  /// The highest key of a value that is at most `threshold`, or of one below it. The threshold is no NaN.
  int32_t at_most(int32_t feature, double threshold) const;
  int32_t below(int32_t feature, double threshold) const;

  /// Adds it, if it is new.
  int32_t column(int32_t feature, bool nan_is_highest);
  int64_t columns() const { return std::ssize(columns_); }

  /// Writes the keys of so many rows, column by column, `stride` apart.
  template <class T>
  void write(const T* features, int64_t rows, int64_t width, int32_t* keys, int64_t stride) const;

 private:
  struct Column {
    int32_t feature, nan_key;
    std::span<const double> thresholds;
  };

  bool is_wide_;
  std::map<int32_t, std::vector<double>> thresholds_;  // sorted, by feature; only for float64
  std::map<std::pair<int32_t, bool>, int32_t> positions_;
  std::vector<Column> columns_;
};

}  // namespace plait::cpu
