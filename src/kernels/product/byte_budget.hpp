// Making a column of weights keep `byte_budget`, by moving what is too much into corrections.
#pragma once

#include <vector>

#include "kernels/byte_arguments.hpp"

namespace plait::kernels {

/// A column is fitted this many depths at a time.
inline constexpr int64_t budget_stretch = 16;

/// `out` and the appended corrections add up to `weights` less `zero`. `out` keeps the budget as
/// PanelFormat::bytes_in_budget says, and is padded with zeros to whole stretches.
void fit_budget(const uint8_t* weights, int64_t depth, int zero, int8_t* out,
                std::vector<Correction>& corrections);

}  // namespace plait::kernels
