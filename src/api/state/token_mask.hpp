// What a State remembers of one sample's attention mask, from which it fills in a run's mask and positions.
#pragma once

#include <vector>

#include "tensor/view.hpp"

namespace plait::detail {

/// Every token is seen, but for those that a given mask hid.
class TokenMask {
 public:
  TokenMask() = default;
  /// Of a row of a mask. Throws InputError if it has other values than 0 and 1.
  TokenMask(const Tensor& mask, int64_t sample);

  /// How many of the first `length` tokens are seen.
  int64_t seen(int64_t length) const;
  void rewind(int64_t length) { hidden_.resize(length - seen(length)); }
  /// Writes that row of a mask.
  void fill(const TensorView& mask, int64_t sample) const;

 private:
  std::vector<int64_t> hidden_;  // in order
};

}  // namespace plait::detail
