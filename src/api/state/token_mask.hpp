// What a State remembers of one sample's attention mask, from which it fills in a run's mask and positions.
#pragma once

#include <plait/tensor.hpp>
#include <vector>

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
  void fill(std::span<int64_t> row) const;

 private:
  std::vector<int64_t> hidden_;  // in order
};

}  // namespace plait::detail
