// Checking a caller's inputs against what a model takes. Nothing here allocates unless it throws.
#pragma once

#include <plait/model.hpp>
#include <span>

namespace plait::detail {

/// Throws InputError unless `given` names each required input once, and nothing that the model lacks.
void require_names(std::span<const Input> given, std::span<const TensorInfo> required,
                   std::span<const TensorInfo> optional);

/// Fills `ordered` with the tensor for each of `wanted`, copied if it is unaligned. Throws InputError for a
/// wrong type, rank or size. `given` has passed `require_names`.
void order_inputs(std::span<const Input> given, std::span<const TensorInfo> wanted,
                  std::span<Tensor> ordered);

}  // namespace plait::detail
