// The library's profile of several runs, reduced to the median of each step.
#pragma once

#include "json.hpp"

namespace plait::cli {

/// The steps of runs that had the same inputs, each with its median "us", its "share" and its "gflops".
Json median_steps(const std::vector<Json>& runs);

/// A line for each step, then one for each kernel.
void print_profile(const Json& steps);

}  // namespace plait::cli
