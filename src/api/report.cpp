#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <plait/report.hpp>

#include "api/check.hpp"
#include "api/loaded_model.hpp"
#include "graph/analysis.hpp"
#include "graph/near_misses.hpp"
#include "ops/control/flow.hpp"

namespace plait {
namespace {

using Json = nlohmann::ordered_json;
using Path = std::filesystem::path;
using Runs = std::span<const std::vector<Input>>;

/// The elements that a node reads and writes. A size that only a run knows counts as 1 for a batch, and else
/// as 128.
double estimated_elements(const Node& node) {
  double total = 0;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const Value* value : *values) {
      double elements = value != nullptr ? 1 : 0;
      for (size_t axis = 0; value != nullptr && axis < value->fact.rank(); ++axis) {
        const Dim size = value->fact.shape[axis];
        elements *= size.is_constant() ? static_cast<double>(size.value()) : axis == 0 ? 1 : 128;
      }
      total += elements;
    }
  }
  return total;
}

/// Gives each value of a pipeline one number, whichever stages it passes through.
class Description {
 public:
  explicit Description(const detail::Executable& executable) {
    const Pipeline& pipeline = executable.pipeline;
    for (size_t i = 0; i < executable.inputs.size(); ++i) inputs.push_back(describe(executable.inputs[i], i));
    for (const Stage& stage : pipeline.stages()) add(pipeline, stage);
    for (size_t i = 0; i < executable.outputs.size(); ++i) {
      outputs.push_back(describe(executable.outputs[i], pipeline.output_wires()[i]));
    }
  }

  Json inputs = Json::array(), outputs = Json::array(), nodes = Json::array();

 private:
  Json describe(const TensorInfo& info, size_t wire) {
    const auto [entry, is_new] = wire_ids_.emplace(wire, count_);
    if (is_new) ++count_;
    return {{"name", info.name}, {"type", to_string(info)}, {"id", entry->second}};
  }

  void add(const Pipeline& pipeline, const Stage& stage) {
    const Graph& graph = stage.program().graph();
    std::vector<size_t> ids = new_ids(graph);
    for (size_t i = 0; i < graph.inputs().size(); ++i)
      ids[graph.inputs()[i]->id] = wire_ids_[stage.input_wires[i]];
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      wire_ids_[stage.output_wires[i]] = ids[graph.outputs()[i]->id];
    add_nodes(stage.program(), ids, stage.device(),
              [&](const Node& node) { return pipeline.reason(stage, node); });
  }

  std::vector<size_t> new_ids(const Graph& graph) {
    std::vector<size_t> ids(graph.value_count());
    for (size_t& id : ids) id = count_++;
    return ids;
  }

  /// The nodes of a body come before the node that holds it, which is shown to read their results.
  void add_nodes(const Program& program, const std::vector<size_t>& ids, const std::string& device,
                 FunctionRef<std::string(const Node&)> reason) {
    ShapeArithmetic arithmetic;
    for (const Node& node : program.graph().nodes()) {
      Json origins = Json::array(), read = Json::array(), written = Json::array();
      for (const auto& [name, op] : node.origins) origins.push_back({{"name", name}, {"op", op}});
      for (const Value* value : node.inputs) {
        if (value != nullptr) read.push_back(ids[value->id]);
      }
      for (const Program* body : program.bodies(node)) {
        const Graph& graph = body->graph();
        std::vector<size_t> inner = new_ids(graph);
        for (size_t i = 0; i < graph.inputs().size(); ++i) {
          if (node.input(i) != nullptr) inner[graph.inputs()[i]->id] = ids[node.input(i)->id];
        }
        add_nodes(*body, inner, device, [&](const Node&) { return reason(node); });
        for (const Value* value : graph.outputs()) read.push_back(inner[value->id]);
      }
      for (const Value* value : node.outputs) {
        written.push_back({{"name", value->name}, {"type", to_string(value->fact)}, {"id", ids[value->id]}});
      }
      nodes.push_back({{"name", node.name},
                       {"op", detail::fused_name(node)},
                       {"device", device},
                       {"reason", reason(node)},
                       {"tuned", arithmetic.includes(node) || node.on_host || program.has_tuned_kernel(node)},
                       {"elements", estimated_elements(node)},
                       {"origins", origins},
                       {"inputs", read},
                       {"outputs", written}});
    }
  }

  std::map<size_t, size_t> wire_ids_;
  size_t count_ = 0;
};

void count_operators(const Graph& graph, std::map<std::string, size_t>& counts) {
  for (const Node& node : graph.nodes()) {
    ++counts[std::string(node.op->name())];
    if (const Flow* flow = as_flow(*node.op)) {
      for (const auto& body : flow->bodies()) count_operators(*body, counts);
    }
  }
}

Json inspect(const Path& path, const LoadOptions& options) {
  const detail::Targets targets(options);
  std::map<std::string, size_t> operators;
  try {
    onnx::ImportedModel model = onnx::import_file(path, detail::import_options(options));
    count_operators(model.graph, operators);
    const NearMissLog log;
    const Description description(*detail::compile(model, targets));
    Json near_misses = Json::array();
    for (const NearMiss& miss : log.entries()) {
      near_misses.push_back(
          {{"rewrite", miss.rewrite}, {"node", miss.node}, {"op", miss.op}, {"reason", miss.reason}});
    }
    return {{"producer", model.producer},
            {"producer_version", model.producer_version},
            {"ir_version", model.ir_version},
            {"opset", model.opset},
            {"metadata", std::map<std::string, std::string>(model.metadata.begin(), model.metadata.end())},
            {"inputs", description.inputs},
            {"outputs", description.outputs},
            {"operators", operators},
            {"nodes", description.nodes},
            {"near_misses", near_misses},
            {"unsupported", nullptr}};
  } catch (const UnsupportedError& error) {
    return {{"unsupported", error.what()}};
  }
}

Json check(const Path& path, const LoadOptions& options, Runs runs) {
  require<InputError>(!runs.empty(), "a check needs the inputs of at least one run");
  Json steps = Json::array(), first_difference;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const detail::Comparison& step : detail::check(path, options, runs[run])) {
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
                       {"device", step.device},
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
      model.run(inputs, settings, {inputs, {}});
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
  // Names in a file need not be valid UTF-8.
  return make(kind, path, options, runs).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
