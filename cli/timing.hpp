// Timing runs of a model, from one thread or from several at once.
#pragma once

#include <plait/model.hpp>

namespace plait::cli {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start);

/// The value that this fraction of them do not exceed; 0.5 gives the median. There must be at least one.
double percentile(std::vector<double> values, double fraction);

struct Spread {
  double mean, deviation;  ///< the second is a sample's standard deviation
};
Spread spread_of(const std::vector<double>& values);

struct Timing {
  std::vector<double> milliseconds;  ///< of each run
  double runs_per_second = 0;
};

/// Each of `clients` threads runs the model `repeat` times. Throws if any result differs from `expected` in a
/// single bit, unless the model draws random numbers.
Timing time_runs(const Model& model, std::span<const Input> inputs, const Outputs& expected, size_t clients,
                 size_t repeat);

}  // namespace plait::cli
