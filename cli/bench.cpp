// plait bench: how long a model takes to load, to specialise and to run.
#include "array_files.hpp"
#include "feeds.hpp"
#include "model_folder.hpp"
#include "output_file.hpp"
#include "profile.hpp"
#include "text.hpp"
#include "timing.hpp"

namespace plait::cli {
namespace {

struct Measurement {
  Feeds feeds;
  std::vector<Feeds> unseen;  // inputs of other sizes
  double load_ms = 0, first_run_ms = 0;
  size_t repeat = 0;
  Timing timing;
  bool is_repeatable = true;
};

/// The first sample of the given inputs, and random values for the others.
Feeds feeds_for(const Model& model, const Options& options) {
  const Samples samples(model, options);
  Feeds feeds = naming(samples.file(0), [&] { return samples.read(0); });
  // They may lie in the samples' memory.
  for (NamedTensor& feed : feeds) feed.tensor = feed.tensor.clone();
  return fill_at_random(model, options, std::move(feeds));
}

void save_inputs(const Options& options) {
  const OutputFile file(options.saved_inputs);
  expect<UsageError>(file.format == OutputFile::Format::npz, "--save-inputs writes a .npz file");
  const Model model = load(options.models[0], options.load);
  const Feeds feeds = feeds_for(model, options);
  naming(options.saved_inputs, [&] { write_npz(file.path, feeds); });
  if (options.json)
    return print_json({{"model", options.models[0]}, {"is_repeatable", model.info().is_repeatable}});
  fmt::print("{}  {}\n", options.models[0], format_shapes(feeds));
}

Measurement measure(const std::string& path, const Options& options) {
  Measurement result;
  auto start = Clock::now();
  const Model model = load(path, options.load);
  result.load_ms = milliseconds_since(start);

  result.feeds = feeds_for(model, options);
  result.is_repeatable = model.info().is_repeatable;
  const std::vector<Input> inputs = as_inputs(result.feeds);
  start = Clock::now();
  const Outputs expected = model.run(inputs);
  result.first_run_ms = milliseconds_since(start);

  // By default about a second's worth, judged by a warm run.
  result.repeat = options.repeat;
  if (result.repeat == 0) {
    result.repeat = std::clamp(time_runs(model, inputs, expected, 1, 1).runs_per_second, 5.0, 1000.0);
  }
  result.timing = time_runs(model, inputs, expected, std::max<size_t>(options.clients, 1), result.repeat);

  constexpr int64_t unseen_shapes = 3;
  for (int64_t step = 1; options.json && step <= unseen_shapes; ++step) {
    Feeds other = with_other_sizes(model, result.feeds, step);
    if (!other.empty()) result.unseen.push_back(std::move(other));
  }
  return result;
}

// Watching a run slows it, so these come from a second load.
void add_watched_runs(Json& result, const std::string& path, const Options& options,
                      const Measurement& measured) {
  constexpr size_t most_profiled = 25;
  const size_t profiled = options.profile ? std::min(measured.repeat, most_profiled) : 0;
  std::vector<std::vector<Input>> inputs(1 + profiled, as_inputs(measured.feeds));
  for (const Feeds& other : measured.unseen) inputs.push_back(as_inputs(other));
  const std::vector<Json> runs = Json::parse(report(Report::profile, path, options.load, inputs))["runs"];
  const auto first_unseen = runs.begin() + 1 + static_cast<ptrdiff_t>(profiled);

  std::vector<double> specialising;
  for (auto run = first_unseen; run != runs.end(); ++run) {
    if (!run->contains("error")) specialising.push_back(run->at("specialise_us"));
  }
  if (specialising.empty()) specialising.push_back(runs[0].at("specialise_us"));
  result["specialise_us"] = percentile(specialising, 0.5);
  if (options.profile) result["steps"] = median_steps(std::vector<Json>(runs.begin() + 1, first_unseen));
}

void bench_one(const std::string& path, const Options& options) {
  const Measurement measured = measure(path, options);
  const std::vector<double>& times = measured.timing.milliseconds;
  const double fastest = percentile(times, 0), p50 = percentile(times, 0.5), p99 = percentile(times, 0.99);
  const auto [mean, deviation] = spread_of(times);
  Json result = {{"model", path},
                 {"shapes", Json::object()},
                 {"clients", times.size() / measured.repeat},
                 {"runs", times.size()},
                 {"load_ms", measured.load_ms},
                 {"first_run_ms", measured.first_run_ms},
                 {"min_ms", fastest},
                 {"p50_ms", p50},
                 {"p99_ms", p99},
                 {"mean_ms", mean},
                 {"stddev_ms", deviation},
                 {"runs_per_second", measured.timing.runs_per_second}};
  for (const auto& [name, tensor] : measured.feeds) result["shapes"][name] = tensor.shape();
  if (options.json || options.profile) add_watched_runs(result, path, options, measured);
  if (options.json) return print_json(result);

  fmt::print("{}  {}\n", path, format_shapes(measured.feeds));
  fmt::print("  load {:.1f} ms, first run {:.3f} ms\n", measured.load_ms, measured.first_run_ms);
  fmt::print("  {} runs{}: min {:.3f} ms, p50 {:.3f} ms, p99 {:.3f} ms, {:.1f} runs/s\n", times.size(),
             options.clients != 0 ? fmt::format(" from {} clients{}", options.clients,
                                                measured.is_repeatable ? ", all identical" : "")
                                  : "",
             fastest, p50, p99, measured.timing.runs_per_second);
  fmt::print("  mean {:.3f} ms, standard deviation {:.3f} ms\n", mean, deviation);
  if (!measured.is_repeatable)
    fmt::print("  it draws random numbers or has custom operators, so its runs were not compared\n");
  if (options.profile) print_profile(result["steps"]);
}

}  // namespace

bool bench(const Options& options) {
  expect<UsageError>(options.saved_inputs.empty() || options.models.size() == 1,
                     "--save-inputs takes one model");
  bool succeeded = true;
  for (const std::string& model : options.models) {
    try {
      // The other models stay listed, since a --shape may be meant for one of them.
      Options own = options;
      own.models[0] = model;
      own = with_folder_settings(std::move(own));
      own.saved_inputs.empty() ? bench_one(own.models[0], own) : save_inputs(own);
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      complain(error);
      succeeded = false;
    }
    std::fflush(stdout);
  }
  return succeeded;
}

}  // namespace plait::cli
