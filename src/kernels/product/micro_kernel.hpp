// The description of a matrix micro-kernel: all that BlockedProduct and the packers need to know of it.
#pragma once

#include <limits>
#include <string_view>

#include "kernels/byte_arguments.hpp"
#include "kernels/features.hpp"

namespace plait::kernels {

/// How a micro-kernel reads its left factor.
enum class LeftFormat {
  floats_in_place,  ///< where the rows lie, by stride or through pointers
  copied_floats,    ///< from a dense copy of a block's rows, which each task makes
  copied_bytes,     ///< from such a copy, as unsigned bytes in whole BytePanel::window's
};

/// How the panels of its right factor are packed.
enum class PanelFormat {
  floats,           ///< by pack_panels
  bytes_in_budget,  ///< by BytePanels, such that sums of 16 bits cannot overflow
  bytes,            ///< by BytePanels, for a dot-product instruction
};

/// The state that a thread needs while it calls a micro-kernel. The host program may change it between two
/// tasks, so each task sets it and puts it back. Both are null if there is none.
struct ThreadSetUp {
  /// Returns what `leave` has to restore.
  uint64_t (*enter)() = nullptr;
  void (*leave)(uint64_t saved) = nullptr;
};

struct MicroKernel {
  std::string_view name;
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
  ThreadSetUp set_up;
};

struct FloatMicroKernel : MicroKernel {
  void (*multiply)(const PanelProduct&, const ProductSeries&) = nullptr;
  /// Gives the same bits, for at most `thin_rows` rows and any number of columns.
  void (*multiply_thin)(const PanelProduct&, RightSteps) = nullptr;
};

struct ByteMicroKernel : MicroKernel {
  void (*multiply)(const ByteProduct&) = nullptr;
};

/// The scratch memory in which an exact micro-kernel's sums wait for their epilogue. Its 16 KiB stay in L1
/// beside a panel, and its width is a multiple of every panel's.
struct SumBlock {
  static constexpr int64_t rows = 64, columns = 64;
  static constexpr int64_t bytes = rows * columns * sizeof(int32_t);

  static Sums at(void* scratch) { return {static_cast<int32_t*>(scratch), columns}; }
};

}  // namespace plait::kernels
