// The way from an imported file to a program, as the caller's options ask for it.
#pragma once

#include <memory>
#include <plait/model.hpp>
#include <vector>

#include "onnx/import.hpp"
#include "plan/program.hpp"

namespace plait::detail {

/// A model's file, or its bytes.
using Source = std::variant<std::filesystem::path, std::span<const std::byte>>;

onnx::ImportedModel import_source(const Source& source, const onnx::ImportOptions& options);

/// Throws DeviceError for a device that does not exist.
void require_devices(const LoadOptions& options);

onnx::ImportOptions import_options(const LoadOptions& options);

/// Null for `optimize = false`.
std::unique_ptr<Backend> choose_backend(const LoadOptions& options);

/// Applies the general rewrites, then the backend's. Without a backend it does nothing.
void rewrite(Graph& graph, const Backend* backend);

/// The operators of the file's nodes whose work `node` does, such as "Conv+Relu"; its own name if they are
/// many.
std::string fused_name(const Node& node);

/// A program, and the names under which callers know its inputs and outputs.
struct Executable {
  /// The model's graph has been through `rewrite`, and is taken.
  Executable(onnx::ImportedModel& model, const Backend* backend);

  Program program;
  std::vector<TensorInfo> inputs, outputs;
};

/// Rewrites the model's graph and takes it.
std::shared_ptr<const Executable> compile(onnx::ImportedModel& model, const Backend* backend);

}  // namespace plait::detail
