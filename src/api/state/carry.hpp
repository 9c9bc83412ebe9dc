// Which outputs of a model feed which inputs of its next run.
#pragma once

#include "api/compile.hpp"

namespace plait::detail {

// The inputs that a State fills in, unless they are fed.
inline constexpr std::string_view mask_input = "attention_mask", positions_input = "position_ids",
                                  branch_input = "use_cache_branch";

struct CarriedPair {
  size_t input, output;
  /// For a cache: the axis along which it holds tokens.
  std::optional<size_t> token_axis;
};

/// Each output `present...` with the input `past...` of the same ending.
std::vector<CarriedPair> pairs_by_name(const Executable& model);

/// Throws InputError if there are none, or if `carry` names tensors that cannot be a pair.
std::vector<CarriedPair> find_pairs(const Executable& model, const std::map<std::string, std::string>& carry);

}  // namespace plait::detail
