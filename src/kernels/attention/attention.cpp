#include "kernels/attention/attention.hpp"

namespace plait::kernels {
namespace {

/// Eight tiles of the vector kernel; or one block of pieces, which is as many as any cache's blocking allows.
constexpr int64_t block_queries = 48, block_queries_on_pieces = PieceBlock::side;
/// Bounds a task's length, at the price of packing a head again.
constexpr int64_t task_queries = 512;

ProductSize product_with(const Attention::Layout& layout, const StridedMatrix& right) {
  return {.groups = layout.heads(), .rows = layout.queries, .columns = right.columns, .depth = right.depth};
}

}  // namespace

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
  const int64_t parts_wanted = ceil_div(machine.threads, layout.heads());
  const int64_t unit = takes_pieces() ? block_queries_on_pieces : float_tile_rows;
  task_rows_ =
      even_share(layout.queries, std::min(task_queries, ceil_div(layout.queries, parts_wanted)), unit);
  block_rows_ = takes_pieces() ? unit : even_share(task_rows_, block_queries, unit);
  const int64_t cuts =
      ceil_div(machine.threads, layout.groups.count() * ceil_div(layout.queries, task_rows_));
  task_members_ =
      even_share(layout.members.count, std::min(task_queries / task_rows_, layout.members.count / cuts));
}

size_t Attention::scratch_bytes() const {
  return (scores_.packed_floats() + mix_.packed_floats() + block_queries * score_stride_) * sizeof(float) +
         std::max(scores_.scratch_bytes(), mix_.scratch_bytes());
}

void Attention::attend(const AttentionTensors& tensors, const Layout::Offsets& head, const Room& room,
                       int64_t first, int64_t rows) const {
  const ConstRows queries =
      ConstRows{tensors.queries, layout_.query_stride}.at(first, head[Layout::of_queries]);
  const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(first, head[Layout::of_mask]);
  const Rows out = Rows{tensors.out, layout_.out_stride}.at(first, head[Layout::of_out]);
  const Extent scored{rows, layout_.keys.columns};
  float shares[block_queries];
  room.keys.multiply(queries, rows, room.scores, room.for_products);
  layout_.clear_replaced(scored, room.scores, mask);
  simd_->softmax({scored, room.scores, room.scores, layout_.scale, mask, layout_.nan_to_zero, shares});
  room.values.multiply(room.scores, rows, out, room.for_products);
  // Softmax's division is cheaper here, where a row is short.
  simd_->elementwise({.op = Elementwise::Op::mul,
                      .extent = {rows, layout_.values.columns},
                      .a = {out},
                      .b = {{shares, 1}, true},
                      .out = out});
}

void Attention::run(const Parallel& parallel, const AttentionTensors& tensors) const {
  const int64_t parts = ceil_div(layout_.queries, task_rows_),
                cuts = ceil_div(layout_.members.count, task_members_);
  parallel.for_each(layout_.groups.count() * cuts * parts, [&](int64_t task, std::byte* scratch) {
    const ScopedFloatMode flushing(flushing_float_mode);
    const auto group = layout_.groups.offsets(task / parts / cuts);
    auto* key_room = reinterpret_cast<float*>(scratch);
    float* value_room = key_room + scores_.packed_floats();
    const Rows scores{value_room + mix_.packed_floats(), score_stride_};
    const Room room{scores_.pack(tensors.keys + group[Layout::of_keys], key_room),
                    mix_.pack(tensors.values + group[Layout::of_values], value_room), scores,
                    reinterpret_cast<std::byte*>(scores.at(block_queries).data)};

    const int64_t first = task % parts * task_rows_, last = std::min(first + task_rows_, layout_.queries);
    const int64_t first_member = task / parts % cuts * task_members_;
    for (int64_t i = first_member; i < std::min(first_member + task_members_, layout_.members.count); ++i) {
      for (int64_t row = first; row < last; row += block_rows_)
        attend(tensors, layout_.member(group, i), room, row, std::min(block_rows_, last - row));
    }
  });
}

}  // namespace plait::kernels
