// An initializer that is also an input is compiled as a constant, since it is hardly ever fed. For the runs
// that do feed some, the model is compiled again, with just those as inputs.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "api/compile.hpp"
#include "base/leaf_mutex.hpp"

namespace plait::detail {

class Variants {
 public:
  /// Copies the bytes, the files and the initializers, which may be gone by the time a variant is needed.
  Variants(const Source& source, onnx::ImportOptions import, const onnx::Files& files, LoadOptions options);

  /// The executable that takes exactly these inputs, which have passed `require_names`.
  std::shared_ptr<const Executable> for_inputs(std::span<const Input> given,
                                               std::span<const TensorInfo> optional) const;

 private:
  /// Each holds a copy of the weights, so few are kept.
  static constexpr size_t capacity = 4;

  std::shared_ptr<const Executable> find(std::span<const Input> given) const;

  Source source_;
  std::vector<std::byte> bytes_;  // what source_ points to, unless it is a path
  onnx::ImportOptions import_;
  LoadOptions options_;
  mutable LeafMutex mutex_;                                                 // guards recent_
  mutable std::array<std::shared_ptr<const Executable>, capacity> recent_;  // the last used first
};

}  // namespace plait::detail
