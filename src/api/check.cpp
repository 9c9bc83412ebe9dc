#include "api/check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "api/inputs.hpp"
#include "api/names.hpp"

namespace plait::detail {
namespace {

onnx::ImportedModel import_for(const std::filesystem::path& path, const LoadOptions& options,
                               std::span<const Input> inputs) {
  onnx::ImportOptions import = import_options(options);
  onnx::ImportedModel model = onnx::import_file(path, import);
  for (const Input& input : inputs) {
    if (find_name(model.overridable, input.name) != nullptr) import.overridden.emplace_back(input.name);
  }
  if (!import.overridden.empty()) model = onnx::import_file(path, import);
  return model;
}

// All of the graph's outputs, those that were added after the import too.
std::vector<Tensor> run(onnx::ImportedModel& model, const Targets& targets, const LoadOptions& options,
                        std::span<const Input> inputs) {
  const Executable executable(model, targets);
  std::vector<Tensor> ordered(executable.inputs.size()), outputs(executable.pipeline.output_wires().size());
  order_inputs(inputs, executable, {}, ordered);
  executable.pipeline.run(ordered, outputs, {.threads = options.threads});
  return outputs;
}

// Makes an output of each named tensor that both graphs compute, in the order of `optimised`.
std::vector<Comparison> expose_shared_tensors(Graph& optimised, Graph& reference) {
  std::unordered_map<std::string_view, Value*> by_name;
  for (Node& node : reference.nodes()) {
    for (Value* value : node.outputs) by_name.emplace(value->name, value);
  }
  std::vector<Comparison> steps;
  for (Node& node : optimised.nodes()) {
    for (Value* value : node.outputs) {
      const auto original = by_name.find(value->name);
      if (value->name.empty() || original == by_name.end()) continue;
      optimised.add_output(value);
      reference.add_output(original->second);
      steps.push_back({value->name, node.name, fused_name(node)});
    }
  }
  return steps;
}

}  // namespace

double relative_error(const Tensor& found, const Tensor& expected) {
  constexpr double mismatch = std::numeric_limits<double>::infinity();
  if (found.type() != expected.type() || Shape(found.shape()) != Shape(expected.shape())) return mismatch;
  if (found.is_sequence() != expected.is_sequence() || found.items().size() != expected.items().size())
    return mismatch;
  if (!found || found.is_sequence()) {
    double worst = 0;
    for (size_t i = 0; i < found.items().size(); ++i)
      worst = std::max(worst, relative_error(found.items()[i], expected.items()[i]));
    return worst;
  }
  if (found.type() == DataType::string)
    return std::ranges::equal(found.values<std::string_view>(), expected.values<std::string_view>())
               ? 0
               : mismatch;
  const Tensor wide_found = cast(found, DataType::float64), wide_expected = cast(expected, DataType::float64);
  const auto a = wide_found.values<double>(), b = wide_expected.values<double>();
  double difference = 0, norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      difference += (a[i] - b[i]) * (a[i] - b[i]);
      norm += b[i] * b[i];
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return mismatch;
    }
  }
  if (difference == 0) return 0;
  // One wrong index among millions is no rounding error.
  return is_floating(found.type()) ? std::sqrt(difference / norm) : mismatch;
}

std::vector<Comparison> check(const std::filesystem::path& path, const LoadOptions& options,
                              std::span<const Input> inputs) {
  const Targets targets(options);
  onnx::ImportedModel reference = import_for(path, options, inputs);
  onnx::ImportedModel model = import_for(path, options, inputs);
  const size_t own_outputs = model.outputs.size();
  targets.rewrite(model.graph);
  std::vector<Comparison> steps = expose_shared_tensors(model.graph, reference.graph);

  const std::vector<Tensor> expected = run(reference, Targets({.optimize = false}), options, inputs);
  std::vector<Tensor> found = run(model, targets, options, inputs);
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].error = relative_error(found[own_outputs + i], expected[own_outputs + i]);
  }

  model = import_for(path, options, inputs);
  targets.rewrite(model.graph);
  found = run(model, targets, options, inputs);
  for (size_t i = 0; i < own_outputs; ++i) {
    steps.push_back({.tensor = model.outputs[i].name, .error = relative_error(found[i], expected[i])});
  }
  return steps;
}

}  // namespace plait::detail
