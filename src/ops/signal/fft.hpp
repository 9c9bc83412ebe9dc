// The discrete Fourier transform of any length in O(n log n), in memory that the caller provides.
#pragma once

#include <cstdint>

namespace plait {

/// std::complex multiplies through a library call, for the sake of infinities.
struct Complex {
  friend Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
  friend Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
  Complex scaled(double factor) const { return {real * factor, imaginary * factor}; }
  Complex conjugate() const { return {real, -imaginary}; }

  double real, imaginary;
};

/// A power of two takes butterflies. Any other length becomes a convolution with a chirp, after Bluestein,
/// which butterflies compute at a power of two.
class Fft {
 public:
  /// The complex numbers of workspace that a length needs. Throws LimitError if it is absurd.
  static int64_t workspace_size(int64_t length);

  Fft(int64_t length, Complex* workspace);

  /// Where the signal goes, and where `transform` leaves its spectrum.
  Complex* values() const { return values_; }
  void transform() const;

 private:
  void butterflies(Complex* data) const;

  int64_t length_, padded_;
  Complex *values_, *roots_, *chirp_, *filter_;
};

}  // namespace plait
