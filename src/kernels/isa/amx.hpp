// The micro-kernels on Intel's tile registers, AMX. They exist only on x86-64.
#pragma once

#include "kernels/product/micro_kernel.hpp"

namespace plait::kernels::amx {

/// Linux hands out the tiles on request, for the whole process and its children. That makes every signal
/// frame 8 KiB larger, so it refuses while some thread's alternate signal stack is too small.
bool ask_permission();

// The shapes of the tiles belong to the thread, and the host program may use them too. So a task puts back
// what it found, which for a thread that had none releases the tiles.
void save_shapes(ThreadSetUp::Saved& saved);
void restore_shapes(const ThreadSetUp::Saved& saved);

/// For the byte kernel, whose epilogue runs inside it.
inline constexpr ThreadSetUp keep_shapes{save_shapes, restore_shapes};
inline constexpr ThreadSetUp set_up{[](ThreadSetUp::Saved& saved) {
                                      flush_denormals.enter(saved);
                                      save_shapes(saved);
                                    },
                                    [](const ThreadSetUp::Saved& saved) {
                                      restore_shapes(saved);
                                      flush_denormals.leave(saved);
                                    }};

void multiply_pieces(const PieceProduct& product);
void multiply_bytes(const ByteProduct& product);

}  // namespace plait::kernels::amx
