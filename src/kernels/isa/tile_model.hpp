// A model of the tile instructions in plain C++, after Intel's manual, so that any machine can test the tile
// kernels and a sanitizer sees the memory that they touch.
#pragma once

#include "kernels/product/micro_kernel.hpp"

namespace plait::kernels::tile_model {

/// 16 lines of 16 words.
struct Tile {
  uint32_t lines[16][16];
};

void load(Tile& tile, const void* from, int64_t stride);
void store(const Tile& tile, void* to, int64_t stride);
/// TDPBF16PS. The thread must flush denormal numbers, as the instruction always does.
void add_pieces(Tile& sums, const Tile& left, const Tile& right);
/// TDPBUSD: unsigned bytes by signed ones.
void add_bytes(Tile& sums, const Tile& left, const Tile& right);

// The tile kernels on that model.
void multiply_pieces(const PieceProduct& product);
void multiply_bytes(const ByteProduct& product);

}  // namespace plait::kernels::tile_model
