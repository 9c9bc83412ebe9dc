// The description of a matrix micro-kernel: all that BlockedProduct and the packers need to know of it.
#pragma once

#include <array>
#include <limits>
#include <string_view>

#include "engine/pool/float_mode.hpp"
#include "kernels/block_arguments.hpp"
#include "kernels/features.hpp"
#include "kernels/piece_arguments.hpp"

namespace plait::kernels {

/// How a micro-kernel reads its left factor.
enum class LeftFormat {
  floats_in_place,  ///< where the rows lie, by stride or through pointers
  copied_floats,    ///< from a dense copy of a block's rows, which each task makes
  pieces,           ///< from such a copy, split into PieceBlock's
  copied_bytes,     ///< from such a copy, as unsigned bytes; or where they lie, if they lie so already
  copied_shorts,    ///< from such a copy, as unsigned bytes that are widened to 16 bits
};

/// How the panels of its right factor are packed. BytePanels packs those of bytes and shorts.
enum class PanelFormat {
  floats,           ///< by pack_panels
  pieces,           ///< in PieceBlock's
  signed_bytes,     ///< [depth / 4][column][4]
  unsigned_bytes,   ///< the same
  bytes_by_eight,   ///< signed, as [depth / 8][column][8]
  bytes_in_budget,  ///< as signed_bytes, where depths 0, 1, 4 and 5 of eight share a budget, and so do the
                    ///< others
  shorts,           ///< [depth / 2][column][2]
  blocks,           ///< as a BlockLayout says
};

/// The state that a thread needs while it calls a micro-kernel. The host program may change it between two
/// tasks, so each task sets it and puts it back. Both are null if there is none.
struct ThreadSetUp {
  /// What `leave` has to restore.
  struct Saved {
    uint64_t float_mode;
    std::array<uint8_t, 64> tiles;
  };

  void (*enter)(Saved& saved) = nullptr;
  void (*leave)(const Saved& saved) = nullptr;
};

inline constexpr ThreadSetUp flush_denormals{
    [](ThreadSetUp::Saved& saved) { saved.float_mode = exchange_float_mode(flushing_float_mode); },
    [](const ThreadSetUp::Saved& saved) { exchange_float_mode(saved.float_mode); }};

struct MicroKernel {
  std::string_view name;  ///< by which PLAIT_SIMD forces it
  Features needs;
  /// The rows that it computes together, and the columns of a panel. A call may have any number of rows.
  Extent tile;
  LeftFormat left = LeftFormat::floats_in_place;
  PanelFormat right = PanelFormat::floats;
  /// If so, it leaves 32-bit integer sums in a SumBlock for a separate epilogue. If not, it rounds its sums
  /// and finishes them in the output.
  bool is_exact = false;
  /// The depth beyond which a sum is cut into several calls.
  int64_t deepest_call = std::numeric_limits<int64_t>::max();
  int64_t depth_unit = 16;  ///< it is cut at multiples of this
  ThreadSetUp set_up;
  /// If not null, the process has to call this first, and may use the micro-kernel only if it returns true.
  bool (*ask_permission)() = nullptr;
  /// It computes in plain C++ what instructions would that the processor may lack. That is slow, so it runs
  /// only if it is forced.
  bool is_model = false;

  bool is_permitted() const { return ask_permission == nullptr || ask_permission(); }
};

struct FloatMicroKernel : MicroKernel {
  void (*multiply)(const PanelProduct&, const ProductSeries&) = nullptr;
  /// Gives the same bits, for at most `thin_rows` rows, or `narrow_thin_rows`, and any number of columns.
  void (*multiply_thin)(const PanelProduct&, RightSteps) = nullptr;
};

struct PieceMicroKernel : MicroKernel {
  void (*multiply)(const PieceProduct&) = nullptr;
  int most_pieces = 1;
  /// Its time, over that of the float32 kernel, is the first plus the second for each product of pieces.
  double base_cost = 0, product_cost = 0;
};

struct ByteMicroKernel : MicroKernel {
  void (*multiply)(const ByteProduct&) = nullptr;
  int64_t row_unit = 1;  ///< it may read and write rows up to a multiple of this
};

struct BlockMicroKernel : MicroKernel {
  void (*multiply)(const BlockProduct&) = nullptr;
};

/// The scratch memory in which an exact micro-kernel's sums wait for their epilogue. Its 16 KiB stay in L1
/// beside a panel, and its width is a multiple of every panel's.
struct SumBlock {
  static constexpr int64_t rows = Corrections::most_rows, columns = 64;
  static constexpr int64_t bytes = rows * columns * sizeof(int32_t);

  static Sums at(void* scratch) { return {static_cast<int32_t*>(scratch), columns}; }
};

}  // namespace plait::kernels
