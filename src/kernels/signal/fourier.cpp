#include "kernels/signal/fourier.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <numbers>

#include "base/checkpoint.hpp"

namespace plait::kernels {
namespace {

/// A pass takes time in proportion to its radix. Past this one, the chirp's two longer transforms are faster.
constexpr int largest_radix = 31;

/// Compilers turn it into the vectors that every processor of the architecture has.
using TwoDoubles = double __attribute__((vector_size(16)));

template <class Part>
struct Phasor {
  static Phasor at(Signals from, int64_t index) {
    Phasor value;
    std::memcpy(&value.real, from.real + index, sizeof(Part));
    std::memcpy(&value.imaginary, from.imaginary + index, sizeof(Part));
    return value;
  }
  void store(Signals to, int64_t index) const {
    std::memcpy(to.real + index, &real, sizeof(Part));
    std::memcpy(to.imaginary + index, &imaginary, sizeof(Part));
  }

  Phasor operator+(Phasor other) const { return {real + other.real, imaginary + other.imaginary}; }
  Phasor operator-(Phasor other) const { return {real - other.real, imaginary - other.imaginary}; }
  /// `factor` is a real and an imaginary part.
  Phasor operator*(const double* factor) const {
    return {real * factor[0] - imaginary * factor[1], real * factor[1] + imaginary * factor[0]};
  }
  Phasor scaled(double factor) const { return {real * factor, imaginary * factor}; }
  Phasor times_minus_i() const { return {imaginary, -real}; }
  Phasor conjugate() const { return {real, -imaginary}; }

  Part real, imaginary;
};

/// Splits each of `stride` interleaved transforms of `radix * rest` points into `radix` of `rest` points.
struct FourierPass {
  template <class Part, int known_radix>
  [[gnu::flatten]] void run() const {
    constexpr int64_t width = std::is_same_v<Part, double> ? 1 : 2;
    const int count = known_radix != 0 ? known_radix : radix;
    for (int64_t p = 0; p < rest; ++p) {
      if (p % 256 == 255) checkpoint(256 * stride);
      for (int64_t q = 0; q < stride; q += width) {
        Phasor<Part> x[known_radix != 0 ? known_radix : largest_radix];
        x[0] = Phasor<Part>::at(from, q + stride * p);
#pragma GCC unroll 4
        for (int j = 1; j < count; ++j) x[j] = Phasor<Part>::at(from, q + stride * (p + rest * j));
        const auto put = [&](int k, Phasor<Part> y) {
          (k == 0 ? y : y * (roots + 2 * p * k * root_step)).store(to, q + stride * (count * p + k));
        };
        if constexpr (known_radix == 2) {
          put(0, x[0] + x[1]);
          put(1, x[0] - x[1]);
        } else if constexpr (known_radix == 4) {
          const auto even = x[0] + x[2], odd = x[1] + x[3], near = x[0] - x[2],
                     far = (x[1] - x[3]).times_minus_i();
          put(0, even + odd);
          put(1, near + far);
          put(2, even - odd);
          put(3, near - far);
        } else {
          split_odd(count, x, put);
        }
      }
    }
  }

  /// Outputs k and count - k share the sums and differences of opposite inputs.
  template <class Value, class Put>
  void split_odd(int count, Value* x, const Put& put) const {
    Value total = x[0];
#pragma GCC unroll 2
    for (int j = 1; 2 * j < count; ++j) {
      const Value sum = x[j] + x[count - j];
      x[count - j] = x[j] - x[count - j];
      total = total + (x[j] = sum);
    }
    put(0, total);
#pragma GCC unroll 2
    for (int k = 1; 2 * k < count; ++k) {
      Value even = x[0], odd{};
#pragma GCC unroll 2
      for (int j = 1; 2 * j < count; ++j) {
        const double* const root = roots + 2 * (j * k % count) * rest * root_step;
        even = even + x[j].scaled(root[0]);
        odd = odd + x[count - j].scaled(root[1]);
      }
      put(k, even - odd.times_minus_i());
      put(count - k, even + odd.times_minus_i());
    }
  }

  template <class Part>
  void run_any() const {
    radix == 4 ? run<Part, 4>() : radix == 2 ? run<Part, 2>() : radix == 5 ? run<Part, 5>() : run<Part, 0>();
  }

  int radix;
  int64_t rest, stride, root_step;
  const double* roots;
  Signals from, to;
};

/// Empty if a factor is too large.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= largest_radix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int>();
}

/// exp(-2 pi i * turns)
std::complex<double> turned(double turns) { return std::polar(1.0, -2 * std::numbers::pi * turns); }

}  // namespace

FourierTransform::FourierTransform(int64_t length)
    : length_(length), padded_(length), radices_(radices_of(length)) {
  if (!radices_.empty() || length == 1) return;
  padded_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  radices_ = radices_of(padded_);
}

// The roots of unity; then any chirp, and the spectrum of its filter. Each is pairs of parts.
int64_t FourierTransform::table_size() const {
  return 2 * padded_ + (padded_ == length_ ? 0 : 2 * (length_ + padded_));
}

void FourierTransform::fill_tables(double* tables, double* work) const {
  // Each root is the last times the first, with a new start before the errors could show.
  const std::complex<double> step = turned(1 / static_cast<double>(padded_));
  std::complex<double> root;
  Ticker ticker;
  for (int64_t k = 0; k < padded_; ++k, root *= step, ticker.tick()) {
    if (k % 4096 == 0) root = turned(static_cast<double>(k) / static_cast<double>(padded_));
    tables[2 * k] = root.real();
    tables[2 * k + 1] = root.imag();
  }
  if (padded_ == length_) return;
  double *const chirp = tables + 2 * padded_, *const filter = chirp + 2 * length_;
  Signals data = input(work, 1), spare = input(work + 2 * padded_, 1);
  std::fill_n(work, 2 * padded_, 0.0);
  for (int64_t k = 0; k < length_; ++k, ticker.tick()) {
    const std::complex<double> value =
        turned(static_cast<double>(k * k % (2 * length_)) / static_cast<double>(2 * length_));
    const Phasor<double> phasor{chirp[2 * k] = value.real(), chirp[2 * k + 1] = value.imag()};
    for (const int64_t index : {k, (padded_ - k) % padded_})
      phasor.conjugate().scaled(1 / static_cast<double>(padded_)).store(data, index);
  }
  run_passes(tables, 1, data, spare);
  for (int64_t k = 0; k < padded_; ++k) filter[2 * k] = data.real[k], filter[2 * k + 1] = data.imaginary[k];
}

void FourierTransform::run_passes(const double* roots, int64_t signals, Signals& data, Signals& spare) const {
  int64_t done = 1;
  for (const int radix : radices_) {
    checkpoint(padded_ * signals);
    const FourierPass pass{radix, padded_ / done / radix, done * signals, done, roots, data, spare};
    pass.stride % 2 == 0 ? pass.run_any<TwoDoubles>() : pass.run_any<double>();
    std::swap(data, spare);
    done *= radix;
  }
}

Signals FourierTransform::run(const double* tables, double* work, int64_t signals) const {
  Signals data = input(work, signals), spare = input(work + 2 * padded_ * signals, signals);
  if (padded_ == length_) {
    run_passes(tables, signals, data, spare);
    return data;
  }
  const double *const chirp = tables + 2 * padded_, *const filter = chirp + 2 * length_;
  const auto change = [&](int64_t count, const auto& function) {
    for (int64_t k = 0; k < count; ++k) {
      for (int64_t i = k * signals; i < (k + 1) * signals; ++i)
        function(Phasor<double>::at(data, i), k).store(data, i);
    }
  };
  change(length_, [&](Phasor<double> x, int64_t k) { return x * (chirp + 2 * k); });
  for (double* const part : {data.real, data.imaginary})
    std::fill(part + length_ * signals, part + padded_ * signals, 0.0);
  run_passes(tables, signals, data, spare);
  // Between two conjugations the forward transform is the inverse one.
  change(padded_, [&](Phasor<double> x, int64_t k) { return (x * (filter + 2 * k)).conjugate(); });
  run_passes(tables, signals, data, spare);
  change(length_, [&](Phasor<double> x, int64_t k) { return x.conjugate() * (chirp + 2 * k); });
  return data;
}

}  // namespace plait::kernels
