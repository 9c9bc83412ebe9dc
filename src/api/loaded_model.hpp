// What a Model is a handle to.
#pragma once

#include <memory>
#include <plait/model.hpp>

#include "api/borders.hpp"
#include "api/compile.hpp"
#include "api/run_recorder.hpp"
#include "api/variants.hpp"

namespace plait::detail {

class LoadedModel {
 public:
  LoadedModel(const Source& source, const LoadOptions& load_options);

  /// The stop condition points into `run_options`, and its deadline counts from now.
  RunSettings settings(const RunOptions& run_options) const;
  Outputs run(std::span<const Input> inputs, RunSettings settings, const Borders& borders,
              RunMode mode = RunMode::sync, std::span<const Input> out = {}) const;
  LoadOptions options;
  std::shared_ptr<const Executable> executable;
  std::vector<TensorInfo> optional_inputs;
  /// Shared with every run's results, which must not keep the weights alive.
  std::shared_ptr<const std::vector<TensorInfo>> outputs;
  std::map<std::string, std::string> metadata;
  ModelInfo info;

 private:
  std::unique_ptr<const Variants> variants_;  // only if there are optional inputs
};

}  // namespace plait::detail
