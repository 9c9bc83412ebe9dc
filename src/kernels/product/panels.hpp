// The forms in which the right factor of a float32 product is kept, the choice between them, and reading a
// part of any of them as the floats or the pieces that a micro-kernel takes.
#pragma once

#include "base/function_ref.hpp"
#include "kernels/machine.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

/// Columns that are converted together: a multiple of every panel's width, and whole cache lines of a
/// source's row.
inline constexpr int64_t strip_columns = 64;

struct PanelForm {
  bool operator==(const PanelForm&) const = default;

  /// Always a whole number of floats.
  int64_t bytes(const SimdTarget& simd, int64_t depth, int64_t columns) const;

  /// Whether the elements lie as pack_panels has them.
  bool is_in_panels() const { return storage != Storage::pieces && storage != Storage::blocks; }

  Storage storage = Storage::floats;
  /// How many pieces of each weight a product takes; the others are zero or not needed. 0 if the weights must
  /// stay with the vector kernel.
  int pieces = 0;
  BlockLayout blocks;  ///< if they are stored so
};

/// A matrix that is to be packed.
struct PanelNeeds {
  int64_t depth = 0, columns = 0;
  Survey weights;
  /// The least time that another algorithm for it may take, over that of the vector kernel. That algorithm
  /// cannot read pieces, so the weights are not stored as pieces unless those are faster still. 0 keeps them
  /// exact.
  double rival_cost = 1;
};

/// Stops, and calls them not tame, once they can only stay floats. They need not be aligned.
Survey survey_weights(const Machine& machine, const float* weights, int64_t count);

/// No form takes more memory than the narrowest type that holds the weights exactly, but for padding.
PanelForm choose_form(const Machine& machine, const PanelNeeds& needs);

/// `pack_floats(first, count, out)` packs some columns as pack_panels does.
void pack_in_form(const SimdTarget& simd, PanelForm form, int64_t depth, int64_t columns,
                  FunctionRef<void(int64_t first, int64_t count, float* out)> pack_floats, void* out);

/// A packed matrix.
struct Panels {
  /// Of the float32 panel that starts at this column.
  int64_t width(int64_t column) const {
    return std::min(simd.panel_width, round_up(columns - column, simd.lanes));
  }
  int64_t bytes() const { return form.bytes(simd, depth, columns); }
  int64_t element_bytes() const { return form.storage == Storage::floats ? 4 : 2; }

  /// The panel that starts at this column, from this term of its sums on. The form must be in panels.
  const std::byte* at(int64_t column, int64_t done) const {
    return static_cast<const std::byte*>(data) + (column * depth + done * width(column)) * element_bytes();
  }
  /// The blocks of stored pieces from this column and term on, which are multiples of 32.
  const PiecePair* pieces_at(int64_t column, int64_t done) const {
    return static_cast<const PiecePair*>(data) + PieceBlock::words_for(column, depth, form.pieces) +
           PieceBlock::words_for(1, done, form.pieces);
  }

  /// `terms` terms of that panel as floats: where they lie if they are floats, and else converted into
  /// `room`.
  const float* floats(int64_t column, int64_t done, int64_t terms, float* room) const;
  /// Splits `terms` terms of 32 columns, which are not stored as pieces, into `out`.
  void split(int64_t column, int64_t done, int64_t terms, PiecePair* out) const;
  /// Splits the whole matrix, as stored pieces lie.
  void split_all(PiecePair* out) const;

  const SimdTarget& simd;
  PanelForm form;
  int64_t depth, columns;
  const void* data;
};

}  // namespace plait::kernels
