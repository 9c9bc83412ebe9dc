// Holding every step of an optimised model against the reference kernels.
#pragma once

#include <string>
#include <vector>

#include "api/compile.hpp"

namespace plait::detail {

/// The largest relative error, by norm, that rounding explains.
inline constexpr double check_tolerance = 1e-4;

struct Comparison {
  std::string tensor;
  std::string node, op;  ///< what computed it; empty for an output of the ordinary plan
  double error = 0;      ///< infinite if the types, the shapes or values that are not finite differ

  bool agrees() const { return error <= check_tolerance; }
};

/// |found - expected| / |expected|.
double relative_error(const Tensor& found, const Tensor& expected);

/// Compares each named tensor that the plan for `options` computes, in order. Keeping them all changes the
/// plan's layouts and arena, so the outputs of the ordinary plan follow.
std::vector<Comparison> check(const std::filesystem::path& path, const LoadOptions& options,
                              std::span<const Input> inputs);

}  // namespace plait::detail
