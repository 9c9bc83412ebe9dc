// The caller's own tensors for some of a run's outputs: RunOptions::out.
#pragma once

#include <plait/model.hpp>

namespace plait::detail {

/// Throws InputError if one of `given` overlaps an input or another.
void require_apart(std::span<const Input> given, std::span<const Input> inputs);

/// Before the run: puts each in its output's place, where a plan finds it. Throws InputError if one cannot be
/// that output.
void offer_outputs(std::span<const Input> given, std::span<const TensorInfo> infos,
                   std::span<const size_t> wanted, std::span<Tensor> outputs);

/// After it: copies the results that were computed elsewhere. Throws InputError if one has another shape.
void fill_outputs(std::span<const Input> given, std::span<const TensorInfo> infos, std::span<Tensor> outputs,
                  std::optional<void*> stream);

}  // namespace plait::detail
