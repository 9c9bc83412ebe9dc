// The micro-kernels for eight tile registers, written once over the instructions (amx.cpp) and their model
// (tile_model.cpp). `Tiles` has these members, where each register is a template argument:
//
//     zero<t>()                    load<t>(address, stride)      store<t>(address, stride)
//     add_pieces<t, left, right>() add_bytes<t, left, right>()
//
// Every tile is 16 lines of 64 bytes. Tiles 0 to 3 hold 32 by 32 sums, 4 and 5 the left factor, and 6 and 7
// the right, so that each tile that is loaded enters two products.
#pragma once

#include <utility>

#include "kernels/product/fetcher.hpp"
#include "kernels/product/micro_kernel.hpp"

namespace plait::kernels {

inline constexpr int64_t tile_lines = 16, tile_line_bytes = 64;

/// The sums of 32 columns, and of 32 rows if it `is_tall` or else of 16.
template <class Tiles, bool is_tall>
class TileSquare {
 public:
  explicit TileSquare(Tiles& tiles) : tiles_(tiles) {
    tiles_.template zero<0>();
    tiles_.template zero<1>();
    if constexpr (is_tall) {
      tiles_.template zero<2>();
      tiles_.template zero<3>();
    }
  }

  void load_left(const void* rows, int64_t stride) {
    tiles_.template load<4>(rows, stride);
    if constexpr (is_tall)
      tiles_.template load<5>(static_cast<const std::byte*>(rows) + tile_lines * stride, stride);
  }

  /// The second 16 columns lie `distance` bytes behind the first.
  void load_right(const void* columns, int64_t stride, int64_t distance) {
    tiles_.template load<6>(columns, stride);
    tiles_.template load<7>(static_cast<const std::byte*>(columns) + distance, stride);
  }

  template <bool of_bytes>
  void add_products() {
    add<of_bytes, 0, 4, 6>();
    add<of_bytes, 1, 4, 7>();
    if constexpr (is_tall) {
      add<of_bytes, 2, 5, 6>();
      add<of_bytes, 3, 5, 7>();
    }
  }

  template <class Sum>
  void store(RowsOf<Sum> out) {
    const int64_t stride = out.stride * sizeof(Sum);
    tiles_.template store<0>(out.data, stride);
    tiles_.template store<1>(out.at(0, tile_lines).data, stride);
    if constexpr (is_tall) {
      tiles_.template store<2>(out.at(tile_lines).data, stride);
      tiles_.template store<3>(out.at(tile_lines, tile_lines).data, stride);
    }
  }

 private:
  template <bool of_bytes, int sums, int left, int right>
  void add() {
    if constexpr (of_bytes) {
      tiles_.template add_bytes<sums, left, right>();
    } else {
      tiles_.template add_pieces<sums, left, right>();
    }
  }

  Tiles& tiles_;
};

/// Calls `body(square, row)` for the squares that cover `rows`.
template <class Tiles, class Body>
void for_squares(Tiles& tiles, int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; rows - row > tile_lines; row += 2 * tile_lines) body(TileSquare<Tiles, true>(tiles), row);
  if (row < rows) body(TileSquare<Tiles, false>(tiles), row);
}

/// Adds the products of one block's pieces. Loading tiles takes longer than multiplying them, so each product
/// after the first loads one factor only.
template <int left_pieces, class Square>
void add_piece_products(Square& square, const PiecePair* left, const PiecePair* right, int right_pieces) {
  const auto with_left = [&](int piece) {
    square.load_left(left + piece * PieceBlock::words, tile_line_bytes);
  };
  const auto with_right = [&](int piece) {
    square.load_right(right + piece * PieceBlock::words, tile_line_bytes, tile_lines * tile_line_bytes);
  };
  const auto add = [&] { square.template add_products<false>(); };
  with_left(left_pieces - 1), with_right(0), add();
  if constexpr (left_pieces == 2) {
    with_left(0), add();
    if (right_pieces > 1) with_right(1), add();
  } else if constexpr (left_pieces == 3) {
    with_left(1), add();
    if (right_pieces > 1) with_right(1), add();
    with_left(0), add();
    if (right_pieces > 2) with_right(2), add();
    if (right_pieces > 1) with_right(0), add();
  }
}

template <int left_pieces, class Tiles>
void multiply_piece_squares(Tiles& tiles, const PieceProduct& job) {
  const int64_t blocks = job.blocks;
  const int right_pieces = job.right_pieces;
  Fetcher fetcher(job.prefetch, job.prefetch_bytes, ceil_div(job.rows, PieceBlock::side) * blocks);
  const PiecePair* left = job.left;
  for_squares(tiles, job.rows, [&](auto square, int64_t row) {
    const PiecePair* right = job.right;
    for (int64_t block = 0; block < blocks; ++block) {
      fetcher.advance();
      add_piece_products<left_pieces>(square, left, right, right_pieces);
      left += left_pieces * PieceBlock::words;
      right += right_pieces * PieceBlock::words;
    }
    square.store(Rows{job.sums, PieceBlock::side}.at(row));
  });
}

template <class Tiles>
void multiply_piece_tiles(const PieceProduct& job) {
  Tiles tiles;
  if (job.left_pieces == 3) return multiply_piece_squares<3>(tiles, job);
  if (job.left_pieces == 2) return multiply_piece_squares<2>(tiles, job);
  multiply_piece_squares<1>(tiles, job);
}

/// The panel is 32 columns wide. It reads and writes rows up to a multiple of 16.
template <class Tiles>
void multiply_byte_tiles(const ByteProduct& job) {
  constexpr int64_t panel_line_bytes = 2 * tile_line_bytes;
  const int64_t depth = job.depth;
  Tiles tiles;
  Fetcher fetcher(job.prefetch, job.prefetch_bytes,
                  ceil_div(job.rows, 2 * tile_lines) * depth / tile_line_bytes);
  for_squares(tiles, job.rows, [&](auto square, int64_t row) {
    const ConstBytes left = job.left.at(row);
    const int8_t* right = job.panel;
    for (int64_t k = 0; k < depth; k += tile_line_bytes, right += tile_lines * panel_line_bytes) {
      fetcher.advance();
      square.load_left(left.data + k, left.stride);
      square.load_right(right, panel_line_bytes, tile_line_bytes);
      square.template add_products<true>();
    }
    square.store(job.out.at(row));
  });
}

}  // namespace plait::kernels
