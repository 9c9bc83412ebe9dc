#include "ops/signal/fft.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/checkpoint.hpp"
#include "base/error.hpp"

namespace plait {
namespace {

int64_t padded_length(int64_t length) {
  const auto count = static_cast<uint64_t>(length);
  return static_cast<int64_t>(std::has_single_bit(count) ? count : std::bit_ceil(2 * count - 1));
}

/// exp(-2 pi i * numerator / denominator)
Complex root_of_unity(int64_t numerator, int64_t denominator) {
  checkpoint(1);
  const double angle =
      -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator);
  return {std::cos(angle), std::sin(angle)};
}

}  // namespace

int64_t Fft::workspace_size(int64_t length) {
  // The chirp squares an index.
  require<LimitError>(length <= INT32_MAX, "a transform of {} points is too long", length);
  const int64_t padded = padded_length(length);
  return padded + padded / 2 + (padded == length ? 0 : length + padded);
}

Fft::Fft(int64_t length, Complex* workspace)
    : length_(length),
      padded_(padded_length(length)),
      values_(workspace),
      roots_(values_ + padded_),
      chirp_(roots_ + padded_ / 2),
      filter_(chirp_ + (padded_ == length ? 0 : length)) {
  for (int64_t k = 0; k < padded_ / 2; ++k) roots_[k] = root_of_unity(k, padded_);
  if (padded_ == length) return;
  std::fill_n(filter_, padded_, Complex{});
  for (int64_t k = 0; k < length; ++k) {
    chirp_[k] = root_of_unity(k * k % (2 * length), 2 * length);
    filter_[k] = filter_[(padded_ - k) % padded_] =
        chirp_[k].conjugate().scaled(1 / static_cast<double>(padded_));
  }
  butterflies(filter_);
}

void Fft::butterflies(Complex* data) const {
  for (int64_t index = 1, reversed = 0; index < padded_; ++index) {
    int64_t bit = padded_ / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (index < reversed) std::swap(data[index], data[reversed]);
  }
  for (int64_t half = 1; half < padded_; half *= 2) {
    checkpoint(padded_);
    const int64_t step = padded_ / (2 * half);
    for (Complex* low = data; low < data + padded_; low += 2 * half) {
      for (int64_t k = 0; k < half; ++k) {
        const Complex even = low[k], odd = low[half + k] * roots_[k * step];
        low[k] = even + odd;
        low[half + k] = even - odd;
      }
    }
  }
}

void Fft::transform() const {
  if (padded_ == length_) return butterflies(values_);
  for (int64_t k = 0; k < padded_; ++k) values_[k] = k < length_ ? values_[k] * chirp_[k] : Complex{};
  butterflies(values_);
  // Between two conjugations the forward transform is the inverse one.
  for (int64_t k = 0; k < padded_; ++k) values_[k] = (values_[k] * filter_[k]).conjugate();
  butterflies(values_);
  for (int64_t k = 0; k < length_; ++k) values_[k] = values_[k].conjugate() * chirp_[k];
}

}  // namespace plait
