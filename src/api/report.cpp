#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <plait/report.hpp>

#include "api/check.hpp"
#include "api/loaded_model.hpp"

namespace plait {
namespace {

using Json = nlohmann::ordered_json;
using Path = std::filesystem::path;
using Runs = std::span<const std::vector<Input>>;

Json describe(const std::vector<TensorInfo>& infos, const std::vector<Value*>& values) {
  Json result = Json::array();
  for (size_t i = 0; i < infos.size(); ++i) {
    result.push_back({{"name", infos[i].name}, {"type", to_string(infos[i])}, {"id", values[i]->id}});
  }
  return result;
}

Json describe(const Node& node, const Program& program) {
  Json origins = Json::array(), inputs = Json::array(), outputs = Json::array();
  for (const auto& [name, op] : node.origins) origins.push_back({{"name", name}, {"op", op}});
  for (const Value* value : node.inputs) {
    if (value != nullptr) inputs.push_back(value->id);
  }
  for (const Value* value : node.outputs) {
    outputs.push_back({{"name", value->name}, {"type", to_string(value->fact)}, {"id", value->id}});
  }
  return {{"name", node.name},  {"op", detail::fused_name(node)},
          {"device", "cpu"},    {"tuned", program.has_tuned_kernel(node)},
          {"origins", origins}, {"inputs", inputs},
          {"outputs", outputs}};
}

Json inspect(const Path& path, const LoadOptions& options) {
  std::map<std::string, size_t> operators;
  try {
    onnx::ImportedModel model = onnx::import_file(path, detail::import_options(options));
    for (const Node& node : model.graph.nodes()) ++operators[std::string(node.op->name())];
    const auto executable = detail::compile(model, detail::choose_backend(options).get());
    const Graph& graph = executable->program.graph();
    Json nodes = Json::array();
    for (const Node& node : graph.nodes()) nodes.push_back(describe(node, executable->program));
    return {{"producer", model.producer},
            {"producer_version", model.producer_version},
            {"ir_version", model.ir_version},
            {"opset", model.opset},
            {"metadata", std::map<std::string, std::string>(model.metadata.begin(), model.metadata.end())},
            {"inputs", describe(executable->inputs, graph.inputs())},
            {"outputs", describe(executable->outputs, graph.outputs())},
            {"operators", operators},
            {"nodes", nodes},
            {"unsupported", nullptr}};
  } catch (const UnsupportedError& error) {
    return {{"unsupported", error.what()}};
  }
}

Json check(const Path& path, const LoadOptions& options, Runs runs) {
  require<InputError>(!runs.empty(), "a check needs the inputs of at least one run");
  const auto backend = detail::choose_backend(options);
  Json steps = Json::array(), first_difference;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const detail::Comparison& step : detail::check(path, options, backend.get(), runs[run])) {
      // JSON has no infinity, so such an error is written as null.
      steps.push_back({{"run", run},
                       {"tensor", step.tensor},
                       {"node", step.node},
                       {"op", step.op},
                       {"error", step.error}});
      if (!step.agrees() && first_difference.is_null()) first_difference = steps.back();
    }
  }
  return {{"passed", first_difference.is_null()},
          {"tolerance", detail::check_tolerance},
          {"first_difference", first_difference},
          {"steps", steps}};
}

// Only notes what it sees: building JSON between steps would push their data out of the caches.
class Recorder : public RunObserver {
 public:
  void specialised(Clock::time_point start, Clock::time_point end) override { specialising_ += end - start; }
  void stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) override {
    steps_.emplace_back(step, end - start);
  }

  Json to_json() const {
    Json steps = Json::array();
    for (const auto& [step, time] : steps_) {
      steps.push_back({{"node", step.node != nullptr ? step.node->name : ""},
                       {"op", step.node != nullptr ? detail::fused_name(*step.node) : ""},
                       {"kernel", step.kernel},
                       {"inputs", shapes(step.inputs)},
                       {"outputs", shapes(step.outputs)},
                       {"flops", step.flops},
                       {"us", time.count()}});
    }
    return {{"specialise_us", specialising_.count()}, {"steps", steps}};
  }

 private:
  using Microseconds = std::chrono::duration<double, std::micro>;

  static Json shapes(const std::vector<Shape>& list) {
    Json result = Json::array();
    for (const Shape& shape : list) result.push_back(std::vector<int64_t>(shape.begin(), shape.end()));
    return result;
  }

  Microseconds specialising_{};
  std::vector<std::pair<StepInfo, Microseconds>> steps_;
};

Json profile(const Path& path, const LoadOptions& options, Runs runs) {
  const detail::LoadedModel model(path, options);
  Json results = Json::array();
  for (const std::vector<Input>& inputs : runs) {
    Recorder recorder;
    RunSettings settings = model.settings({});
    settings.observer = &recorder;
    try {
      model.run(inputs, settings);
      results.push_back(recorder.to_json());
    } catch (const InputError& error) {
      // A caller who tries out shapes cannot know which ones the model accepts.
      results.push_back({{"error", error.what()}});
    }
  }
  return {{"runs", results}};
}

Json make(Report kind, const Path& path, const LoadOptions& options, Runs runs) {
  switch (kind) {
    case Report::inspect:
      return inspect(path, options);
    case Report::check:
      return check(path, options, runs);
    case Report::profile:
      return profile(path, options, runs);
  }
  fail<InputError>("there is no report number {}", static_cast<int>(kind));
}

}  // namespace

std::string report(Report kind, const Path& path, const LoadOptions& options, Runs runs) {
  detail::require_devices(options);
  // Names in a file need not be valid UTF-8.
  return make(kind, path, options, runs).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
