// The way from an imported file to a program, as the caller's options ask for it.
#pragma once

#include <memory>
#include <plait/model.hpp>
#include <unordered_map>
#include <vector>

#include "api/targets.hpp"
#include "onnx/import/import.hpp"

namespace plait {
class KeptProgram;
}

namespace plait::detail {

/// A model's file, or its bytes.
using Source = std::variant<std::filesystem::path, std::span<const std::byte>>;

onnx::ImportedModel import_source(const Source& source, const onnx::ImportOptions& options);

onnx::ImportOptions import_options(const LoadOptions& options);

/// The operators of the file's nodes whose work `node` does, such as "Conv+Relu"; its own name if they are
/// many.
std::string fused_name(const Node& node);

/// A pipeline, and the names under which callers know its inputs and outputs.
struct Executable {
  /// The model's graph has been through `targets.rewrite`, and is taken.
  Executable(onnx::ImportedModel& model, const Targets& targets);

  std::vector<TensorInfo> inputs, outputs;
  std::unordered_map<std::string_view, size_t> input_positions;  ///< by name
  Pipeline pipeline;
  /// How a State runs the model, if its graph extends its caches with Concat and they can stay in place.
  std::shared_ptr<const KeptProgram> kept;
};

/// Rewrites the model's graph and takes it.
std::shared_ptr<const Executable> compile(onnx::ImportedModel& model, const Targets& targets);

}  // namespace plait::detail
