#include "api/compile.hpp"

#include <algorithm>

#include "api/state/in_place.hpp"
#include "engine/pool/float_mode.hpp"
#include "onnx/format/mapped_file.hpp"
#include "passes/folding_allowance.hpp"

namespace plait::detail {
namespace {

// Sizes in a file are often stale, so only its names are passed on.
Dimension name_only(const Dimension& declared) {
  return std::holds_alternative<std::string>(declared) ? declared : Dimension();
}

TensorInfo describe(const onnx::Declaration& declared, const Fact& fact) {
  TensorInfo info{declared.name,          fact.type,          declared.shape, is_sequence(fact.kind),
                  is_optional(fact.kind), key_type(fact.kind)};
  if (!has_own_shape(fact.kind)) info.shape.reset();
  if (fact.ranked && (!info.shape || info.shape->size() != fact.rank())) info.shape.emplace(fact.rank());
  for (size_t axis = 0; info.shape && axis < fact.rank(); ++axis) {
    if (fact.shape[axis].is_constant()) (*info.shape)[axis] = fact.shape[axis].value();
  }
  info.declared_shape = info.shape;
  for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis) {
    if (!fact.ranked || !fact.shape[axis].is_constant()) (*info.shape)[axis] = name_only((*info.shape)[axis]);
  }
  return info;
}

std::vector<TensorInfo> describe_inputs(const onnx::ImportedModel& model) {
  std::vector<TensorInfo> inputs;
  inputs.reserve(model.inputs.size());
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    inputs.push_back(describe(model.inputs[i], model.graph.inputs()[i]->fact));
  }
  return inputs;
}

// What the file calls each of the inputs' symbols, by the symbol's text.
std::unordered_map<std::string, Dimension> names_of_symbols(const Graph& graph,
                                                            const std::vector<TensorInfo>& inputs) {
  std::unordered_map<std::string, Dimension> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims& sizes = graph.inputs()[i]->fact.shape;
    const auto& declared = inputs[i].shape;
    for (size_t axis = 0; declared && axis < sizes.size(); ++axis) {
      if (!sizes[axis].is_constant() && !sizes[axis].is_unknown())
        names.emplace(to_string(sizes[axis]), (*declared)[axis]);
    }
  }
  return names;
}

std::vector<TensorInfo> describe_outputs(const onnx::ImportedModel& model,
                                         const std::vector<TensorInfo>& inputs) {
  const auto names = names_of_symbols(model.graph, inputs);
  std::vector<TensorInfo> outputs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Fact& fact = model.graph.outputs()[i]->fact;
    TensorInfo& output = outputs.emplace_back(describe(model.outputs[i], fact));
    auto& shape = output.shape;
    // A size that the file leaves unnamed takes the name of an input's size that it is known to equal.
    for (size_t axis = 0; fact.ranked && shape && axis < fact.rank(); ++axis) {
      if (!std::holds_alternative<std::monostate>((*shape)[axis])) continue;
      if (const auto same = names.find(to_string(fact.shape[axis])); same != names.end())
        (*shape)[axis] = output.declared_shape.value()[axis] = same->second;
    }
  }
  return outputs;
}

}  // namespace

onnx::ImportedModel import_source(const Source& source, const onnx::ImportOptions& options) {
  const ScopedFloatMode float_mode(standard_float_mode);
  if (const auto* path = std::get_if<std::filesystem::path>(&source))
    return onnx::import_file(*path, options);
  return onnx::import_bytes(std::get<std::span<const std::byte>>(source), options);
}

onnx::ImportOptions import_options(const LoadOptions& options) {
  onnx::ImportOptions result{.outputs = options.outputs,
                             .data_dir = options.data_dir,
                             .last_token_only = options.last_token_only,
                             .sizes = options.sizes,
                             .denoted_sizes = options.denoted_sizes,
                             .initializers = options.initializers,
                             .seed = options.seed};
  for (const auto& [location, bytes] : options.data) {
    result.data[std::filesystem::path(location).lexically_normal()] = std::make_shared<onnx::MappedFile>(
        std::in_place, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  return result;
}

std::string fused_name(const Node& node) {
  constexpr size_t most = 5;
  if (node.origins.empty() || node.origins.size() > most) return std::string(node.op->name());
  std::string text;
  for (const auto& origin : node.origins) text += (text.empty() ? "" : "+") + origin.second;
  return text;
}

Executable::Executable(onnx::ImportedModel& model, const Targets& targets)
    : inputs(describe_inputs(model)),
      outputs(describe_outputs(model, inputs)),
      pipeline(targets.compile(std::move(model.graph))) {
  for (size_t i = 0; i < inputs.size(); ++i) input_positions.emplace(inputs[i].name, i);
  if (targets.cpu() != nullptr) kept = keep_joined_caches(*this, *targets.cpu());
}

std::shared_ptr<const Executable> compile(onnx::ImportedModel& model, const Targets& targets) {
  const ScopedFloatMode float_mode(standard_float_mode);  // for folding and packing
  const passes::FoldingAllowance allowance(model.graph);
  targets.rewrite(model.graph);
  return std::make_shared<const Executable>(model, targets);
}

}  // namespace plait::detail
