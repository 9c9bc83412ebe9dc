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

void TokenMask::fill(const TensorView& mask, int64_t sample) const {
  const Line row{sample * mask.shape[1], 1, mask.shape[1]};
  WideBlock<int64_t> ones;
  ones.fill(1);
  for (int64_t first = 0; first < row.count; first += block_size) store(mask, row.block(first), ones.data());
  for (const int64_t position : hidden_) write<int64_t>(mask, row.at(position), 0);
}

}  // namespace plait::detail
