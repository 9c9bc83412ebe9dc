// The machine code of the AMX kernels. Where the processor lacks the instructions, each one traps, and a
// handler decodes it after Intel's manual and carries it out on the model. So the encodings, the order of the
// operands and the shapes of the tiles are tested anywhere.
#if defined(__x86_64__)

#include "kernels/isa/amx.hpp"

#include <gtest/gtest.h>
#include <ucontext.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <random>

#include "kernels/isa/tile_model.hpp"

namespace plait::kernels {
namespace {

using TileShapes = std::array<uint8_t, 64>;

struct {
  TileShapes shapes{};
  tile_model::Tile tiles[8];
  int faults = 0;
} emulated;

/// An instruction with a three-byte VEX prefix.
class Instruction {
 public:
  explicit Instruction(const greg_t* registers)
      : registers_(registers),
        code_(reinterpret_cast<const uint8_t*>(registers[REG_RIP])) {  // NOLINT(performance-no-int-to-ptr)
    const int mode = code_[4] >> 6;
    if (mode == 3) return;
    int base = code_[4] & 7;
    if (base == 4) {
      const uint8_t scaled = code_[length++];
      const int index = (scaled >> 3 & 7) | (~code_[1] >> 3 & 8);
      if (index != 4) stride = general(index) << (scaled >> 6);
      base = scaled & 7;
    }
    const bool is_relative = mode == 0 && base == 5;
    int32_t offset = 0;
    if (mode == 1) offset = static_cast<int8_t>(code_[length++]);  // NOLINT(bugprone-signed-char-misuse)
    if (mode == 2 || is_relative) std::memcpy(&offset, code_ + std::exchange(length, length + 4), 4);
    const int64_t start = is_relative ? registers[REG_RIP] + length : general(base | (~code_[1] >> 2 & 8));
    address = reinterpret_cast<std::byte*>(start + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  /// The opcode, and the prefix that VEX implies: 0 for none, 1 for 66, 2 for F3 and 3 for F2.
  bool is(uint8_t opcode, int prefix) const {
    return code_[0] == 0xC4 && (code_[1] & 0x1F) == 2 && (code_[2] & 0x87) == prefix && code_[3] == opcode;
  }
  tile_model::Tile& first() const { return emulated.tiles[code_[4] >> 3 & 7]; }
  tile_model::Tile& second() const { return emulated.tiles[code_[4] & 7]; }
  tile_model::Tile& third() const { return emulated.tiles[~code_[2] >> 3 & 7]; }

  int length = 5;
  std::byte* address = nullptr;
  int64_t stride = 0;

 private:
  int64_t general(int number) const {
    constexpr int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                             REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return registers_[names[number]];
  }

  const greg_t* registers_;
  const uint8_t* code_;
};

/// Palette 1, and eight tiles of that many lines of 64 bytes.
TileShapes shapes_of(uint8_t lines) {
  TileShapes shapes{1};
  for (int tile = 0; tile < 8; ++tile) shapes[16 + 2 * tile] = 64, shapes[48 + tile] = lines;
  return shapes;
}

void use_tiles(const Instruction& at) {
  if (emulated.shapes != shapes_of(16)) ++emulated.faults;
  if (at.is(0x49, 3)) {
    at.first() = {};
  } else if (at.is(0x4B, 3)) {
    tile_model::load(at.first(), at.address, at.stride);
  } else if (at.is(0x4B, 2)) {
    tile_model::store(at.first(), at.address, at.stride);
  } else if (at.is(0x5C, 2)) {
    tile_model::add_pieces(at.first(), at.second(), at.third());
  } else if (at.is(0x5E, 1)) {
    tile_model::add_bytes(at.first(), at.second(), at.third());
  } else {
    std::abort();
  }
}

void emulate(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction at(registers);
  if (at.is(0x49, 1)) {
    std::memcpy(at.address, emulated.shapes.data(), 64);
  } else if (at.is(0x49, 0)) {
    // LDTILECFG; or, without an address, TILERELEASE.
    emulated.shapes = {};
    if (at.address != nullptr) std::memcpy(emulated.shapes.data(), at.address, 64);
    std::memset(emulated.tiles, 0, sizeof emulated.tiles);
  } else {
    use_tiles(at);
  }
  registers[REG_RIP] += at.length;
}

class Amx : public ::testing::Test {
 protected:
  void SetUp() override {
    if (processor_features().contains(feature::amx)) {
      ASSERT_TRUE(amx::ask_permission());
    }
    struct sigaction action {};
    action.sa_sigaction = emulate;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, &previous_);
  }
  void TearDown() override {
    sigaction(SIGILL, &previous_, nullptr);
    EXPECT_EQ(emulated.faults, 0);
  }

  template <class Body>
  static void with_set_up(const Body& body) {
    ThreadSetUp::Saved saved;
    amx::set_up.enter(saved);
    body();
    amx::set_up.leave(saved);
  }

  static TileShapes shapes_now() {
    ThreadSetUp::Saved saved;
    amx::save_shapes(saved);
    return saved.tiles;
  }

  /// Two small whole numbers as bfloat16, so that no order of summing can round.
  PiecePair some_pair() {
    const auto piece = [&] {
      return std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(random_() % 15) - 7));
    };
    return piece() >> 16 | piece();
  }

  std::mt19937 random_{1};

 private:
  struct sigaction previous_ {};
};

TEST_F(Amx, MultipliesPiecesAsTheModelDoes) {
  for (int left_pieces = 1; left_pieces <= 3; ++left_pieces) {
    for (int right_pieces = 1; right_pieces <= left_pieces; ++right_pieces) {
      std::vector<PiecePair> left(PieceBlock::words_for(40, 64, left_pieces)),
          right(PieceBlock::words_for(32, 64, right_pieces));
      for (auto* factor : {&left, &right}) std::ranges::generate(*factor, [&] { return some_pair(); });
      std::vector<float> found(size_t{64} * 32), expected(found.size());
      with_set_up([&] {
        amx::multiply_pieces({40, 2, left_pieces, right_pieces, left.data(), right.data(), found.data()});
        tile_model::multiply_pieces(
            {40, 2, left_pieces, right_pieces, left.data(), right.data(), expected.data()});
      });
      EXPECT_EQ(found, expected) << left_pieces << " by " << right_pieces;
    }
  }
}

TEST_F(Amx, MultipliesUnsignedRowsBySignedColumns) {
  constexpr int64_t rows = 48, depth = 128, stride = 133;
  std::vector<uint8_t> left(rows * stride);
  std::vector<int8_t> panel(depth * 32);
  for (uint8_t& byte : left) byte = static_cast<uint8_t>(random_());
  for (int8_t& byte : panel) byte = static_cast<int8_t>(random_());
  std::vector<int32_t> sums(rows * 64);
  with_set_up([&] {
    amx::multiply_bytes({.rows = rows,
                         .depth = depth,
                         .left = {left.data(), stride},
                         .panel = panel.data(),
                         .out = {sums.data(), 64}});
  });
  for (int64_t i = 0; i < rows * 32; ++i) {
    int32_t expected = 0;
    for (int64_t k = 0; k < depth; ++k)
      expected += left[i / 32 * stride + k] * panel[(k / 4 * 32 + i % 32) * 4 + k % 4];
    ASSERT_EQ(sums[i / 32 * 64 + i % 32], expected) << i;
  }
}

TEST_F(Amx, LeavesTheThreadAsItFoundItWhateverTheHostDoes) {
  std::vector<PiecePair> factor(PieceBlock::words, 0x3F803F80);  // all ones
  std::vector<float> sums(size_t{32} * 32);
  const auto multiply = [&] {
    std::ranges::fill(sums, 0.0F);
    amx::multiply_pieces({32, 1, 1, 1, factor.data(), factor.data(), sums.data()});
    EXPECT_EQ(std::ranges::count(sums, 32.0F), std::ssize(sums));
  };
  const auto let_host_use = [](const TileShapes& shapes) { amx::restore_shapes({.tiles = shapes}); };
  for (const TileShapes& hosts : {shapes_of(5), TileShapes()}) {
    let_host_use(hosts);
    with_set_up([&] {
      multiply();
      let_host_use(shapes_of(3));  // from a callback, at a checkpoint
      multiply();
    });
    EXPECT_EQ(shapes_now(), hosts);
  }
}

}  // namespace
}  // namespace plait::kernels

#endif
