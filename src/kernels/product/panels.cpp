#include "kernels/product/panels.hpp"

#include <cstring>
#include <vector>

#include "kernels/product/piece_product.hpp"
#include "kernels/rows/half.hpp"

namespace plait::kernels {
namespace {

/// Smaller matrices stay floats: they hardly count in a model's size, and lie in L2, where widening only
/// costs.
constexpr int64_t least_narrow_weights = 1 << 14;

}  // namespace

int64_t PanelForm::bytes(const SimdTarget& simd, int64_t depth, int64_t columns) const {
  if (storage == Storage::pieces) return PieceBlock::words_for(columns, depth, pieces) * sizeof(PiecePair);
  if (storage == Storage::blocks) return blocks.panel_bytes(round_up(columns, 2 * simd.lanes));
  return round_up(packed_size(simd, depth, columns) * (storage == Storage::floats ? 4 : 2), sizeof(float));
}

Survey survey_weights(const Machine& machine, const float* weights, int64_t count) {
  constexpr int64_t stretch = 1024;
  const bool may_split = machine.piece_product() != nullptr;
  Survey all;
  for (int64_t first = 0; first < count && all.are_tame; first += stretch) {
    float aligned[stretch];
    const int64_t length = std::min(stretch, count - first);
    std::memcpy(aligned, static_cast<const void*>(weights + first), length * sizeof(float));
    all &= machine.simd->survey(length, aligned);
    if (!may_split && !all.fit_float16 && !all.fit_bfloat16) all.are_tame = false;
  }
  return all;
}

PanelForm choose_form(const Machine& machine, const PanelNeeds& needs) {
  const Survey& weights = needs.weights;
  if (!weights.are_tame) return {};
  const int exact_pieces = weights.fit_bfloat16 ? 1 : weights.fit_float16 ? 2 : 3;
  PanelForm form;
  if (exact_pieces < 3 && needs.depth * needs.columns >= least_narrow_weights)
    form.storage = weights.fit_bfloat16 ? Storage::bfloat16 : Storage::float16;
  if (machine.piece_product() == nullptr) return form;

  form.pieces = std::min(exact_pieces, machine.pieces());
  const PanelForm split{Storage::pieces, form.pieces};
  // Only a product on pieces reads that form well, so it has to win with few rows, and be allowed.
  const bool is_small_enough = form.pieces <= (exact_pieces < 3 ? 1 : 2);
  const ProductSize few_rows{.rows = PieceBlock::side, .columns = needs.columns, .depth = needs.depth};
  return is_small_enough && prefers_pieces(machine, few_rows, split, needs.rival_cost) ? split : form;
}

void pack_in_form(const SimdTarget& simd, PanelForm form, int64_t depth, int64_t columns,
                  FunctionRef<void(int64_t, int64_t, float*)> pack_floats, void* out) {
  if (form.storage == Storage::floats) return pack_floats(0, columns, static_cast<float*>(out));
  std::vector<float> strip(packed_size(simd, depth, std::min(columns, strip_columns)));
  for (int64_t first = 0; first < columns; first += strip_columns) {
    const int64_t count = std::min(strip_columns, columns - first);
    std::byte* const target = static_cast<std::byte*>(out) + form.bytes(simd, depth, first);
    pack_floats(first, count, strip.data());
    if (count < strip_columns) std::memset(target, 0, form.bytes(simd, depth, count));
    if (form.storage == Storage::pieces) {
      const ScopedFloatMode flushing(flushing_float_mode);
      Panels{simd, {Storage::floats, form.pieces}, depth, count, strip.data()}.split_all(
          reinterpret_cast<PiecePair*>(target));
    } else {
      narrow(form.storage == Storage::float16 ? Half::float16 : Half::bfloat16, strip.data(),
             reinterpret_cast<uint16_t*>(target), packed_size(simd, depth, count));
    }
  }
}

const float* Panels::floats(int64_t column, int64_t done, int64_t terms, float* room) const {
  if (form.storage == Storage::floats) return reinterpret_cast<const float*>(at(column, done));
  const int64_t wide = width(column);
  if (form.storage == Storage::blocks) {
    for (int64_t i = 0; i < wide; i += simd.lanes) {
      const int64_t vector = (column + i) / simd.lanes % 2;
      simd.dequantize_blocks(
          form.blocks,
          static_cast<const std::byte*>(data) + form.blocks.panel_bytes(column + i - vector * simd.lanes),
          vector, done, terms, {room + i, wide});
    }
    return room;
  }
  if (form.storage != Storage::pieces) {
    simd.widen(form.storage, terms * wide, reinterpret_cast<const uint16_t*>(at(column, done)), room);
    return room;
  }
  for (int64_t i = 0; i < wide; i += PieceBlock::side) {
    const int64_t within = (column + i) % PieceBlock::side;
    simd.join_columns({terms, std::min(PieceBlock::side, wide - i)}, pieces_at(column + i - within, 0),
                      within, done, form.pieces, {room + i, wide});
  }
  return room;
}

void Panels::split(int64_t column, int64_t done, int64_t terms, PiecePair* out) const {
  // A block's columns are several narrow panels, or half of a wide one.
  const int64_t step = std::min(simd.panel_width, PieceBlock::side);
  // Narrow weights are widened one block at a time, which stays in L1.
  const int64_t band = form.storage == Storage::floats ? terms : PieceBlock::side;
  alignas(64) float room[PieceBlock::side * strip_columns];
  for (int64_t first = column; first < std::min(column + PieceBlock::side, columns); first += step) {
    const int64_t within = first % simd.panel_width, panel = first - within, wide = width(panel);
    for (int64_t top = 0; top < terms; top += band) {
      const int64_t count = std::min(band, terms - top);
      simd.split_columns({count, std::min(step, wide - within)},
                         {floats(panel, done + top, count, room) + within, wide}, form.pieces,
                         out + PieceBlock::words_for(1, top, form.pieces), first - column);
    }
  }
}

void Panels::split_all(PiecePair* out) const {
  for (int64_t column = 0; column < columns; column += PieceBlock::side)
    split(column, 0, depth, out + PieceBlock::words_for(column, depth, form.pieces));
}

}  // namespace plait::kernels
