#include "profile.hpp"

#include "text.hpp"
#include "timing.hpp"

namespace plait::cli {
namespace {

struct Cost {
  double microseconds = 0, flops = 0, share = 0;
  size_t steps = 0;
};

std::string format_cost(const Cost& cost) {
  const std::string speed =
      cost.flops > 0 ? fmt::format("{:.1f}", cost.flops / cost.microseconds / 1000) : "";
  return fmt::format("{:10.1f} {:5.1f}% {:>8}", cost.microseconds, 100 * cost.share, speed);
}

std::string format_shapes(const Json& shapes) {
  std::vector<std::string> items;
  for (const Json& shape : shapes) items.push_back(format_shape(shape.get<std::vector<int64_t>>()));
  return join(items, " ");
}

}  // namespace

Json median_steps(const std::vector<Json>& runs) {
  Json steps = runs.at(0).at("steps");
  double total = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<double> times(runs.size());
    for (size_t run = 0; run < runs.size(); ++run) times[run] = runs[run].at("steps").at(i).at("us");
    steps[i]["us"] = percentile(times, 0.5);
    total += steps[i]["us"].get<double>();
  }
  for (Json& step : steps) {
    // A step may be faster than the clock can tell.
    const double microseconds = std::max(step["us"].get<double>(), 1e-3);
    step["share"] = microseconds / std::max(total, microseconds);
    step["gflops"] = step["flops"].get<double>() / microseconds / 1000;
  }
  return steps;
}

void print_profile(const Json& steps) {
  const std::string heading = fmt::format("{:>10} {:>6} {:>8}", "us", "share", "GFLOP/s");
  std::map<std::string, Cost> kernels;
  Cost all;
  fmt::print("\n{:>5} {}  {:<20} {:<24} shapes, node\n", "step", heading, "kernel", "operator");
  for (const Json& step : steps) {
    const Cost cost{step["us"], step["flops"], step["share"]};
    const std::string kernel = text_of(step, "kernel"), op = text_of(step, "op");
    fmt::print("{:5} {}  {:<20} {:<24} {} -> {}  {}\n", all.steps, format_cost(cost), kernel, op,
               format_shapes(step["inputs"]), format_shapes(step["outputs"]), text_of(step, "node"));
    for (Cost* sum : {&all, &kernels[kernel == "reference" ? "reference " + op : kernel]}) {
      *sum = {sum->microseconds + cost.microseconds, sum->flops + cost.flops, sum->share + cost.share,
              sum->steps + 1};
    }
  }

  std::vector<std::pair<std::string, Cost>> sorted(kernels.begin(), kernels.end());
  std::sort(sorted.begin(), sorted.end(),
            [](const auto& a, const auto& b) { return a.second.share > b.second.share; });
  sorted.emplace_back("all", all);
  fmt::print("\n{:>5} {}  kernel\n", "steps", heading);
  for (const auto& [kernel, cost] : sorted)
    fmt::print("{:5} {}  {}\n", cost.steps, format_cost(cost), kernel);
}

}  // namespace plait::cli
