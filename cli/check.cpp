// plait check: every step against the reference kernels.
#include "feeds.hpp"
#include "json.hpp"
#include "model_folder.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

std::vector<Feeds> read_feeds(const Options& options, std::vector<std::string>& files) {
  const Model model = load(options.models[0], options.load);
  const Samples samples(model, options);
  std::vector<Feeds> feeds;
  for (size_t i = 0; i < samples.size(); ++i) {
    files.push_back(samples.file(i));
    feeds.push_back(fill_at_random(model, options, naming(files[i], [&] { return samples.read(i); })));
  }
  return feeds;
}

std::string describe(const Json& step) {
  const std::string tensor = text_of(step, "tensor");
  if (text_of(step, "op").empty()) return fmt::format("the model's output '{}'", tensor);
  return fmt::format("tensor '{}' of node '{}' ({})", tensor, text_of(step, "node"), text_of(step, "op"));
}

void print_verdict(const Json& result, const std::vector<std::string>& files) {
  const auto tolerance = result["tolerance"].get<double>();
  const Json& steps = result["steps"];
  if (result["passed"].get<bool>()) {
    const auto worst = std::max_element(steps.begin(), steps.end(),
                                        [](const Json& a, const Json& b) { return a["error"] < b["error"]; });
    fmt::print("All {} tensors agree with the reference kernels to {:g}.\n", steps.size(), tolerance);
    if (worst == steps.end()) return;
    fmt::print("The largest relative error is {:.2g}, at {}.\n", (*worst)["error"].get<double>(),
               describe(*worst));
    return;
  }
  const Json& step = result["first_difference"];
  const std::string& file = files[step["run"].get<size_t>()];
  fmt::print(
      "The first difference{} is at {}: {}.\n", file.empty() ? "" : ", for " + file + ",", describe(step),
      step["error"].is_null()
          ? "its shape, its exact values or its infinities and NaNs are not the reference's"
          : fmt::format("a relative error of {:.2g}, above {:g}", step["error"].get<double>(), tolerance));
}

}  // namespace

bool check(const Options& given) {
  const Options options = with_folder_settings(given);
  std::vector<std::string> files;
  const std::vector<Feeds> feeds = read_feeds(options, files);
  fmt::print(stderr, "checking with {}\n", format_shapes(feeds[0]));
  std::vector<std::vector<Input>> runs(feeds.size());
  std::transform(feeds.begin(), feeds.end(), runs.begin(), as_inputs);

  const Json result = Json::parse(report(Report::check, options.models[0], options.load, runs));
  options.json ? print_json(result) : print_verdict(result, files);
  return result["passed"].get<bool>();
}

}  // namespace plait::cli
