#include "kernels/isa/tile_model.hpp"

#include <cstring>

#include "kernels/isa/tile_kernels.hpp"

// The arithmetic touches only the model's registers, and instrumenting it would take most of a test's time.
#define PLAIT_UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace plait::kernels::tile_model {
namespace {

constexpr int words = 16;

class Registers {
 public:
  template <int tile>
  void zero() {
    tiles_[tile] = {};
  }
  template <int tile>
  void load(const void* from, int64_t stride) {
    tile_model::load(tiles_[tile], from, stride);
  }
  template <int tile>
  void store(void* to, int64_t stride) {
    tile_model::store(tiles_[tile], to, stride);
  }
  template <int sums, int left, int right>
  void add_pieces() {
    tile_model::add_pieces(tiles_[sums], tiles_[left], tiles_[right]);
  }
  template <int sums, int left, int right>
  void add_bytes() {
    tile_model::add_bytes(tiles_[sums], tiles_[left], tiles_[right]);
  }

 private:
  Tile tiles_[8];
};

}  // namespace

void load(Tile& tile, const void* from, int64_t stride) {
  for (int64_t line = 0; line < tile_lines; ++line)
    std::memcpy(&tile.lines[line], static_cast<const std::byte*>(from) + line * stride, tile_line_bytes);
}

void store(const Tile& tile, void* to, int64_t stride) {
  for (int64_t line = 0; line < tile_lines; ++line)
    std::memcpy(static_cast<std::byte*>(to) + line * stride, &tile.lines[line], tile_line_bytes);
}

// The low and the high halves are summed apart, from zero, and only then join the sums. A product of two
// bfloat16 is exact, so it needs no fused multiply-add.
PLAIT_UNSANITIZED void add_pieces(Tile& sums, const Tile& left, const Tile& right) {
  constexpr uint32_t upper = 0xFFFF0000;
  for (int row = 0; row < tile_lines; ++row) {
    float low[words] = {}, high[words] = {};
    for (int k = 0; k < words; ++k) {
      const uint32_t x = left.lines[row][k];
#pragma GCC unroll 4
      for (int n = 0; n < words; ++n) {
        low[n] += __builtin_bit_cast(float, x << 16) * __builtin_bit_cast(float, right.lines[k][n] << 16);
        high[n] += __builtin_bit_cast(float, x& upper) * __builtin_bit_cast(float, right.lines[k][n] & upper);
      }
    }
    for (int n = 0; n < words; ++n) {
      const float sum = __builtin_bit_cast(float, sums.lines[row][n]) + (low[n] + high[n]);
      sums.lines[row][n] = __builtin_bit_cast(uint32_t, sum);
    }
  }
}

PLAIT_UNSANITIZED void add_bytes(Tile& sums, const Tile& left, const Tile& right) {
  int16_t columns[words][4 * words];
  for (int n = 0; n < words; ++n) {
    for (int k = 0; k < 4 * words; ++k)
      columns[n][k] =
          static_cast<int16_t>(static_cast<int32_t>(right.lines[k / 4][n] << (24 - k % 4 * 8)) >> 24);
  }
  for (int row = 0; row < tile_lines; ++row) {
    int16_t x[4 * words];
    for (int k = 0; k < 4 * words; ++k) x[k] = static_cast<uint8_t>(left.lines[row][k / 4] >> k % 4 * 8);
    for (int n = 0; n < words; ++n) {
      int32_t sum = 0;
      for (int k = 0; k < 4 * words; ++k) sum += x[k] * columns[n][k];
      sums.lines[row][n] += static_cast<uint32_t>(sum);
    }
  }
}

void multiply_pieces(const PieceProduct& product) { multiply_piece_tiles<Registers>(product); }
void multiply_bytes(const ByteProduct& product) { multiply_byte_tiles<Registers>(product); }

}  // namespace plait::kernels::tile_model
