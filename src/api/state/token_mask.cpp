#include "api/state/token_mask.hpp"

#include "ops/support/elements.hpp"

namespace plait::detail {

TokenMask::TokenMask(const Tensor& mask, int64_t sample) {
  const int64_t width = mask.shape()[1];
  int64_t position = 0;
  for_each_value<double>(view_of(mask), {sample * width, 1, width}, [&](double value) {
    require<InputError>(value == 0 || value == 1, "the mask holds {}; expected 0 or 1", value);
    if (value == 0) hidden_.push_back(position);
    ++position;
  });
}

int64_t TokenMask::seen(int64_t length) const {
  return length - (std::ranges::lower_bound(hidden_, length) - hidden_.begin());
}

void TokenMask::fill(std::span<int64_t> row) const {
  std::ranges::fill(row, 1);
  for (const int64_t position : hidden_) row[position] = 0;
}

}  // namespace plait::detail
