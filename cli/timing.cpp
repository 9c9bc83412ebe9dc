#include "timing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>

#include "progress.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

bool identical(const Tensor& a, const Tensor& b) {
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), identical);
  if (a.type() == DataType::string)
    return std::ranges::equal(a.values<std::string_view>(), b.values<std::string_view>());
  return a.bytes() == b.bytes() && (a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

}  // namespace

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double percentile(std::vector<double> values, double fraction) {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(values.size())));
  const auto chosen = values.begin() + static_cast<ptrdiff_t>(std::max<size_t>(rank, 1) - 1);
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

Spread spread_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  double sum = 0, squares = 0;
  for (const double value : values) sum += value;
  const double mean = sum / count;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

Timing time_runs(const Model& model, std::span<const Input> inputs, const Outputs& expected, size_t clients,
                 size_t repeat) {
  Timing timing{std::vector<double>(clients * repeat)};
  Progress progress(clients * repeat, "runs");
  const auto serve = [&](size_t client) {
    for (size_t run = 0; run < repeat; ++run) {
      // The first client stands for all, so that they share nothing.
      if (client == 0) progress.show(run * clients);
      const auto start = Clock::now();
      const Outputs outputs = model.run(inputs);
      timing.milliseconds[client * repeat + run] = milliseconds_since(start);
      for (size_t i = 0; model.info().is_repeatable && i < outputs.size(); ++i) {
        expect<Error>(identical(outputs[i], expected[i]),
                      "output '{}' of client {} differs from the first run's", outputs.name(i), client);
      }
    }
  };

  const auto start = Clock::now();
  std::vector<std::future<void>> others;
  for (size_t client = 1; client < clients; ++client)
    others.push_back(std::async(std::launch::async, serve, client));
  serve(0);
  for (std::future<void>& other : others) other.get();
  timing.runs_per_second = 1000 * static_cast<double>(clients * repeat) / milliseconds_since(start);
  return timing;
}

}  // namespace plait::cli
