// Checking a caller's inputs against what a model takes. Inputs that are right cause no allocation.
#pragma once

#include <plait/model.hpp>
#include <span>

#include "api/compile.hpp"

namespace plait::detail {

/// Throws InputError unless `given` names each required input once, and nothing that the model lacks.
void require_names(std::span<const Input> given, std::span<const TensorInfo> required,
                   std::span<const TensorInfo> optional);

/// Fills `ordered`, which is all null, with the tensor for each of the executable's inputs; with a copy if it
/// is unaligned or has to be converted. Throws InputError for a wrong name, type, rank or size. `optional`
/// serves only the message.
void order_inputs(std::span<const Input> given, const Executable& executable,
                  std::span<const TensorInfo> optional, std::span<Tensor> ordered);

}  // namespace plait::detail
