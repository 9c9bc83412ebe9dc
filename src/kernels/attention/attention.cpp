#include "kernels/attention/attention.hpp"

#include <bit>

namespace plait::kernels {
namespace {

/// Eight tiles of the vector kernel; or one block of pieces, which is as many as any cache's blocking allows.
constexpr int64_t block_queries = 48, block_queries_on_pieces = PieceBlock::side;
/// Bounds a task's length, at the price of packing a head again.
constexpr int64_t task_queries = 512;

ProductSize product_with(const Attention::Layout& layout, const StridedMatrix& right) {
  return {
      .groups = layout.heads.count(), .rows = layout.queries, .columns = right.columns, .depth = right.depth};
}

void clear_row(float* __restrict scores, const float* __restrict mask, int64_t count, float fill) {
  const auto clear = [=](int64_t i) {
    scores[i] = std::bit_cast<float>(std::bit_cast<int32_t>(scores[i]) & (int32_t{mask[i] <= fill} - 1));
  };
  // At -O2 only a loop of a fixed length is vectorised.
  constexpr int64_t run = 8;
  int64_t done = 0;
  for (; done + run <= count; done += run) {
    for (int64_t i = 0; i < run; ++i) clear(done + i);
  }
  for (; done < count; ++done) clear(done);
}

}  // namespace

void Attention::Layout::clear_replaced(Rows scores, ConstRows mask, int64_t rows) const {
  for (int64_t row = 0; fill && row < rows; ++row)
    clear_row(scores.at(row).data, mask.at(row).data, keys.columns, *fill);
}

Attention::HeadProduct::HeadProduct(const Machine& machine, const Layout& layout, const StridedMatrix& right)
    : simd_(machine.simd),
      right_(right),
      floats_(round_up(packed_size(*simd_, right.depth, right.columns), cache_line)),
      on_floats_(machine.with_threads(1), product_with(layout, right)) {
  // A task splits the factor once, as a product does whose weights are stored as floats.
  ProductSize part = size();
  if (!prefers_pieces(machine, part, {Storage::floats, machine.pieces()})) return;
  part.rows = block_queries_on_pieces;
  on_pieces_.emplace(machine.with_threads(1), part, PanelForm{Storage::pieces, machine.pieces()});
}

int64_t Attention::HeadProduct::packed_floats() const {
  return floats_ +
         (on_pieces_ ? on_pieces_->panels(nullptr).bytes() / static_cast<int64_t>(sizeof(float)) : 0);
}

Attention::HeadProduct::Packed Attention::HeadProduct::pack(const float* right, float* room) const {
  StridedMatrix matrix = right_;
  matrix.data = right;
  pack_panels(*simd_, matrix, room);
  if (!on_pieces_ || !simd_->survey(packed_size(*simd_, matrix.depth, matrix.columns), room).are_tame)
    return {on_floats_, room};
  Panels floats = on_pieces_->panels(room);
  floats.form.storage = Storage::floats;
  floats.split_all(reinterpret_cast<PiecePair*>(room + floats_));
  return {*on_pieces_, room + floats_};
}

Attention::Attention(const Machine& machine, const Layout& layout)
    : simd_(machine.simd),
      layout_(layout),
      scores_(machine, layout, layout.keys),
      mix_(machine, layout, layout.values),
      score_stride_(staggered(layout.keys.columns)) {
  const int64_t parts_wanted = ceil_div(machine.threads, layout.heads.count());
  const int64_t unit = takes_pieces() ? block_queries_on_pieces : float_tile_rows;
  task_rows_ =
      even_share(layout.queries, std::min(task_queries, ceil_div(layout.queries, parts_wanted)), unit);
  block_rows_ = takes_pieces() ? unit : even_share(task_rows_, block_queries, unit);
}

size_t Attention::scratch_bytes() const {
  return (scores_.packed_floats() + mix_.packed_floats() + block_queries * score_stride_) * sizeof(float) +
         std::max(scores_.scratch_bytes(), mix_.scratch_bytes());
}

void Attention::run(const Parallel& parallel, const Tensors& tensors) const {
  const int64_t heads = layout_.heads.count();
  const int64_t parts = ceil_div(layout_.queries, task_rows_);
  const int64_t positions = layout_.keys.columns;

  parallel.for_each(heads * parts, [&](int64_t task, std::byte* scratch) {
    const ScopedFloatMode flushing(flushing_float_mode);
    const auto offsets = layout_.heads.offsets(task / parts);
    auto* key_room = reinterpret_cast<float*>(scratch);
    float* value_room = key_room + scores_.packed_floats();
    const Rows scores{value_room + mix_.packed_floats(), score_stride_};
    auto* product_scratch = reinterpret_cast<std::byte*>(scores.at(block_queries).data);
    const HeadProduct::Packed keys = scores_.pack(tensors.keys + offsets[1], key_room);
    const HeadProduct::Packed values = mix_.pack(tensors.values + offsets[2], value_room);

    const ConstRows queries{tensors.queries + offsets[0], layout_.query_stride};
    const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(0, offsets[3]);
    const Rows out{tensors.out + offsets[4], layout_.out_stride};
    const int64_t first = task % parts * task_rows_;
    const int64_t last = std::min(first + task_rows_, layout_.queries);
    for (int64_t row = first; row < last; row += block_rows_) {
      const int64_t rows = std::min(block_rows_, last - row);
      float shares[block_queries];
      keys.multiply(queries.at(row), rows, scores, product_scratch);
      layout_.clear_replaced(scores, mask.at(row), rows);
      simd_->softmax(
          {{rows, positions}, scores, scores, layout_.scale, mask.at(row), layout_.nan_to_zero, shares});
      values.multiply(scores, rows, out.at(row), product_scratch);
      // Softmax's division is cheaper here, where a row is short.
      simd_->elementwise({.op = Elementwise::Op::mul,
                          .extent = {rows, layout_.values.columns},
                          .a = {out.at(row)},
                          .b = {{shares, 1}, true},
                          .out = out.at(row)});
    }
  });
}

}  // namespace plait::kernels
