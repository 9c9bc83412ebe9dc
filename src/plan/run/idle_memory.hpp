// The host's memory between runs: arenas, which all models share, and the blocks of large outputs. Beyond a
// few megabytes, what no run has used for two seconds goes back to the system. A thread sees to that, and
// lives only while there is such memory.
#pragma once

#include "base/memory.hpp"

namespace plait {

/// Reuses one of about that size, if there is one.
Memory take_host_arena(size_t bytes);
/// `user` stands for the model, and is only compared.
void return_host_arena(Memory arena, const void* user) noexcept;
/// Frees those that this model used last; or all, for null.
void free_host_arenas(const void* user) noexcept;

/// For an allocation that has failed, and may succeed without this.
void free_idle_memory() noexcept;

/// A run has outputs of this size, and the next may find their blocks even if the caller has let them go.
void note_outputs(size_t bytes) noexcept;

}  // namespace plait
