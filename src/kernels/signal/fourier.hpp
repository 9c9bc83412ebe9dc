// The discrete Fourier transform of any length in O(n log n). It works in float64, so that the weak
// frequencies of a float32 signal are not lost beside its strong ones.
#pragma once

#include <cstdint>
#include <vector>

namespace plait::kernels {

/// Complex numbers of several signals, as [index][signal].
struct Signals {
  double *real, *imaginary;
};

/// Stockham's algorithm takes a length with small factors. Any other becomes a convolution with a chirp,
/// after Bluestein. A signal has the same bits alone and beside others.
class FourierTransform {
 public:
  /// This many signals side by side fill the vectors from the first pass on.
  static constexpr int64_t batch = 4;

  explicit FourierTransform(int64_t length);

  int64_t table_size() const;
  int64_t work_size(int64_t signals) const { return 4 * padded_ * signals; }

  /// `work` is room for one signal.
  void fill_tables(double* tables, double* work) const;
  /// Where in `work` the signals go.
  Signals input(double* work, int64_t signals) const { return {work, work + padded_ * signals}; }
  /// Gives where in `work` the spectra lie.
  Signals run(const double* tables, double* work, int64_t signals) const;

 private:
  /// Leaves the result in `data`, which may change places with `spare`.
  void run_passes(const double* roots, int64_t signals, Signals& data, Signals& spare) const;

  int64_t length_, padded_;
  std::vector<int> radices_;
};

}  // namespace plait::kernels
