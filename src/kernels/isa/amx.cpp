#include "kernels/isa/amx.hpp"

#if defined(__x86_64__)

#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/isa/tile_kernels.hpp"

namespace plait::kernels::amx {
namespace {

/// The operand of LDTILECFG: a palette, which is 0 while the tiles are released, then each tile's bytes in a
/// line from offset 16, and its lines from offset 48.
using Shapes = std::array<uint8_t, 64>;

alignas(64) constexpr Shapes whole_tiles = [] {
  Shapes shapes{1};
  for (size_t tile = 0; tile < 8; ++tile) {
    shapes[16 + 2 * tile] = tile_line_bytes;
    shapes[48 + tile] = tile_lines;
  }
  return shapes;
}();

// These are assembly because g++ 12's intrinsics tell it of only 8 bytes of the shapes, and of none of the
// memory that a tile load reads, so it drops the stores before them.

Shapes present_shapes() {
  Shapes shapes;
  asm volatile("sttilecfg %0" : "=m"(shapes));
  return shapes;
}

/// Loading them takes much longer than looking.
void use_shapes(const Shapes& shapes) {
  if (present_shapes() != shapes) asm volatile("ldtilecfg %0" : : "m"(shapes));
}

struct Instructions {
  /// For each call, since a checkpoint between two may have run the host's code.
  Instructions() { use_shapes(whole_tiles); }

  template <int tile>
  void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(tile));
  }
  template <int tile>
  void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(tile), "r"(from), "r"(stride) : "memory");
  }
  template <int tile>
  void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(tile), "r"(to), "r"(stride) : "memory");
  }
  template <int sums, int left, int right>
  void add_pieces() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
  }
  template <int sums, int left, int right>
  void add_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
  }
};

}  // namespace

bool ask_permission() {
  constexpr int request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

void save_shapes(ThreadSetUp::Saved& saved) { saved.tiles = present_shapes(); }

void restore_shapes(const ThreadSetUp::Saved& saved) {
  if (saved.tiles[0] != 0) return use_shapes(saved.tiles);
  asm volatile("tilerelease");
}

[[gnu::flatten]] void multiply_pieces(const PieceProduct& product) {
  multiply_piece_tiles<Instructions>(product);
}
[[gnu::flatten]] void multiply_bytes(const ByteProduct& product) {
  multiply_byte_tiles<Instructions>(product);
}

}  // namespace plait::kernels::amx

#endif
