// Rows that are too short for a vector are transposed, a block at a time, so that each lane takes one.
#pragma once

#include "kernels/loops.hpp"
#include "kernels/rows/move.hpp"

namespace plait::cpu {

inline constexpr int64_t short_row = 15;

/// Calls `body(first row, count, those rows as [column][count])` for dense rows of at most `short_row`
/// elements.
template <class Body>
void for_transposed_rows(const Parallel& parallel, kernels::Extent extent, int64_t bytes, const std::byte* in,
                         const Body& body) {
  constexpr int64_t block = 256;
  kernels::for_runs(parallel, ceil_div(extent.rows, block), block * extent.columns,
                    [&](int64_t first, int64_t blocks, std::byte*) {
                      alignas(64) std::byte columns[block * short_row * sizeof(int64_t)];
                      for (int64_t row = first * block; row < std::min(extent.rows, (first + blocks) * block);
                           row += block) {
                        const int64_t count = std::min(block, extent.rows - row);
                        kernels::move_elements(bytes, {extent.columns, count},
                                               in + row * extent.columns * bytes, {1, extent.columns},
                                               columns, {count, 1});
                        body(row, count, columns);
                      }
                    });
}

}  // namespace plait::cpu
