#include "api/loaded_model.hpp"

#include <utility>

#include "api/given_outputs.hpp"
#include "api/inputs.hpp"
#include "api/profile.hpp"
#include "base/log.hpp"
#include "base/trace.hpp"
#include "ops/control/flow.hpp"

namespace plait::detail {
namespace {

bool is_repeatable(const Graph& graph) {
  return std::ranges::all_of(graph.nodes(), [](const Node& node) {
    const Flow* const flow = as_flow(*node.op);
    if (flow == nullptr) return node.op->is_pure() || node.op->is_dynamic();
    return std::ranges::all_of(flow->bodies(), [](const auto& body) { return is_repeatable(*body); });
  });
}

}  // namespace

LoadedModel::LoadedModel(const Source& source, const LoadOptions& load_options) : options(load_options) {
  // These may refer to the caller's memory.
  const auto warn = std::exchange(options.warn, nullptr);
  options.initializers.clear();
  options.data.clear();
  const Targets targets(options);
  onnx::ImportOptions import = import_options(load_options);
  onnx::ImportedModel model = import_source(source, import);
  const bool repeats = is_repeatable(model.graph);
  try {
    executable = compile(model, targets);
  } catch (const Error&) {
    const auto* path = std::get_if<std::filesystem::path>(&source);
    rethrow_with_context(path != nullptr ? path->string() : "the model's bytes", Blame::model);
  }
  if (const std::string& warning = executable->pipeline.warning(); !warning.empty()) {
    warn ? warn(warning) : log_line("warning: " + warning);
  }
  outputs = std::make_shared<const std::vector<TensorInfo>>(executable->outputs);
  for (const onnx::Declaration& input : model.overridable) {
    optional_inputs.push_back(
        {.name = input.name, .dtype = input.type, .shape = input.shape, .declared_shape = input.shape});
  }
  if (!optional_inputs.empty())
    variants_ = std::make_unique<Variants>(source, std::move(import), model.files, options);
  metadata.insert(model.metadata.begin(), model.metadata.end());
  info = {.producer = model.producer,
          .producer_version = model.producer_version,
          .domain = model.domain,
          .description = model.description,
          .graph_name = model.graph_name,
          .graph_description = model.graph_description,
          .version = model.model_version,
          .ir_version = model.ir_version,
          .opset = model.opset,
          .is_repeatable = repeats,
          .unused_initializers = model.unused_initializers};
  const auto* const own_path = std::get_if<std::filesystem::path>(&source);
  for (const auto& file : model.files) {
    if (own_path == nullptr || file.first != own_path->native()) info.data_files.emplace_back(file.first);
  }
}

RunSettings LoadedModel::settings(const RunOptions& run_options) const {
  RunSettings result{.threads = options.threads,
                     .memory_limit = options.memory_limit,
                     .keep_memory = options.keep_memory,
                     .wanted = run_options.wanted,
                     .profile = run_options.profile};
  for (const size_t position : run_options.wanted) {
    require<InputError>(position < outputs->size(), "there is no output {}; the model has {}", position,
                        outputs->size());
  }
  result.stop.cancelled = run_options.cancel;
  if (run_options.interrupted) result.stop.interrupted = &run_options.interrupted;
  if (const auto& timeout = run_options.timeout) {
    using Clock = std::chrono::steady_clock;
    require<InputError>(timeout->count() >= 0, "the timeout is {} seconds; it must be 0 or more",
                        timeout->count());
    // A much longer one would overflow the clock.
    if (*timeout < std::chrono::years(100)) {
      result.stop.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(*timeout);
    }
  }
  return result;
}

Outputs LoadedModel::run(std::span<const Input> inputs, RunSettings settings, const Borders& borders,
                         RunMode mode, std::span<const Input> out) const {
  std::optional<RunProfiler> profiler;
  if (settings.profile != nullptr) settings.observer = &profiler.emplace(*settings.profile);
  RunRecorder recorder(mode, settings.observer);
  if (RunRecorder::is_wanted()) settings.observer = &recorder;
  const TraceScope span("run", "cpu");
  std::shared_ptr<const Executable> variant;
  if (inputs.size() > executable->inputs.size()) {
    require_names(inputs, executable->inputs, optional_inputs);
    variant = variants_->for_inputs(inputs, optional_inputs);
  }
  const Executable& chosen = variant ? *variant : *executable;

  std::vector<Input> reachable;
  std::vector<Home> homes;
  if (borders.touch_a_device()) inputs = reachable = borders.reachable(inputs, chosen);

  // The ordered inputs lodge behind the outputs, which spares them an allocation.
  Outputs result;
  result.infos_ = outputs;
  result.tensors_.resize(outputs->size() + chosen.inputs.size());
  const std::span<Tensor> tensors(result.tensors_);
  order_inputs(inputs, chosen, optional_inputs, tensors.last(chosen.inputs.size()));
  offer_outputs(out, *outputs, settings.wanted, tensors);
  if (borders.touch_a_device()) borders.prepare(chosen, tensors.first(outputs->size()), settings, homes);
  chosen.pipeline.run(tensors.last(chosen.inputs.size()), tensors.first(outputs->size()), settings);
  borders.deliver(chosen, out, tensors.first(outputs->size()));
  fill_outputs(out, *outputs, tensors, borders.stream);
  result.tensors_.resize(outputs->size());
  if (profiler) profiler->finish();
  return result;
}

}  // namespace plait::detail
