// The arguments of the SIMD loops that attend to a key-value cache. The cache lies in blocks of keys. Each
// block has a softmax of its own, and the blocks are merged in order, so a query's result is the same
// whichever thread takes a block, and whichever other queries go with it.
#pragma once

#include "base/rounding.hpp"
#include "kernels/float_arguments.hpp"

namespace plait::kernels {

/// How one head's keys and values lie in a block. A head is padded with zeros to two equal halves, and
/// element i of each half forms a pair. The keys are [two vectors of keys][pair][key], and the values [vector
/// of pairs][key][pair].
struct CacheLayout {
  /// The work of a softmax and a merge is a twentieth of the products' with this many keys of 64 elements.
  static constexpr int64_t block = 128;
  /// 6 queries by 2 vectors: 12 sums, 2 factors and 1 broadcast fit AVX2's 16 registers.
  static constexpr int tile_queries = 6;

  int64_t half() const { return round_up(ceil_div(size, 2), 16); }
  int64_t pair_floats() const { return is_narrow ? 1 : 2; }
  /// Of the keys, and again of the values. If they are narrow, each key's scale and each value's follow both.
  int64_t part_floats() const { return block * half() * pair_floats(); }
  int64_t head_floats() const { return 2 * part_floats() + (is_narrow ? 2 * block : 0); }
  /// A query's sums over some keys: the weighted values, then the highest score and the total weight.
  int64_t sums_floats() const { return 2 * half() + 16; }

  int64_t size = 0;
  bool is_narrow = false;  ///< a pair is two 16-bit integers, and not two floats
};

struct SeenKeys {
  int64_t first, last;
  const float* bias;  ///< by key; or null
};

/// Some queries' sums over one block.
struct BlockAttention {
  CacheLayout layout;
  const float* head = nullptr;
  int64_t first_key = 0;           ///< of the block
  int64_t count = 0;               ///< at most `tile_queries`
  const float* queries = nullptr;  ///< [pair][element of the pair][count]
  const SeenKeys* seen = nullptr;  ///< by query
  float scale = 1, cap = 0;
  float* sums = nullptr;  ///< [count][sums_floats]
};

}  // namespace plait::kernels
