#include "kernels/attention/windowed_attention.hpp"

#include "base/checkpoint.hpp"

namespace plait::kernels {
namespace {

using Layout = AttentionLayout;

/// Four tiles. Along the diagonal half of a block is wasted, so it is smaller than without a window. It must
/// not follow the number of threads, since it decides where the sums over the values are cut.
constexpr int64_t window_block = 4 * float_tile_rows;
/// Packing costs about as much as 20 queries, so this many hide it.
constexpr int64_t window_task_queries = 32 * window_block;
/// Values are added up in chunks of this many keys, so that a chunk's panel stays in L1 for a block's tiles.
constexpr int64_t value_chunk = 128;

}  // namespace

WindowedAttention::WindowedAttention(const Machine& machine, const AttentionLayout& layout)
    : simd_(machine.simd),
      layout_(layout),
      key_floats_(round_up(packed_size(*simd_, layout.keys.depth, layout.keys.columns), cache_line)),
      value_floats_(round_up(packed_size(*simd_, layout.values.depth, layout.values.columns), cache_line)),
      score_stride_(staggered(layout.keys.columns)) {
  // Later queries see more keys, so each thread needs several tasks to even that out.
  const int64_t tasks = machine.threads > 1 ? 4 * machine.threads : 1;
  const int64_t parts = ceil_div(tasks, layout.groups.count());
  const int64_t rows = std::min(window_task_queries / layout.members.count, ceil_div(layout.queries, parts));
  task_rows_ = even_share(layout.queries, rows, window_block);
  const int64_t cuts =
      ceil_div(machine.threads, layout.groups.count() * ceil_div(layout.queries, task_rows_));
  task_members_ = even_share(layout.members.count,
                             std::min(window_task_queries / task_rows_, layout.members.count / cuts));
}

size_t WindowedAttention::scratch_bytes() const {
  return (key_floats_ + value_floats_ + window_block * score_stride_) * sizeof(float);
}

WindowedAttention::Packed WindowedAttention::pack(const AttentionTensors& tensors,
                                                  const Layout::Offsets& group, KeyRange range,
                                                  float* scratch) const {
  range.first -= range.first % simd_->panel_width;
  const Packed packed{
      range, scratch, scratch + key_floats_, {scratch + key_floats_ + value_floats_, score_stride_}};
  if (range.size() == 0) return packed;
  StridedMatrix keys = layout_.keys, values = layout_.values;
  keys.data = tensors.keys + group[Layout::of_keys] + range.first * keys.column_stride;
  values.data = tensors.values + group[Layout::of_values] + range.first * values.depth_stride;
  keys.columns = values.depth = range.size();
  pack_panels(*simd_, keys, packed.keys);
  pack_panels(*simd_, values, packed.values);
  return packed;
}

void WindowedAttention::score(const Packed& packed, ConstRows queries, int64_t rows, KeyRange range) const {
  const int64_t width = simd_->panel_width, depth = layout_.keys.depth;
  for (int64_t key = range.first - range.first % width; key < range.last; key += width) {
    checkpoint(width * depth);
    simd_->float_product.multiply({.extent = {rows, std::min(width, packed.range.last - key)},
                                   .depth = depth,
                                   .left = {queries},
                                   .panel = packed.keys + (key - packed.range.first) * depth,
                                   .out = packed.scores.at(0, key)},
                                  {});
  }
}

void WindowedAttention::mix(const Packed& packed, int64_t rows, KeyRange range, Rows out) const {
  for (int64_t column = 0; column < layout_.values.columns; column += simd_->panel_width) {
    const int64_t columns = std::min(simd_->panel_width, layout_.values.columns - column);
    const float* const panel = packed.values + column * packed.range.size();
    for (int64_t key = range.first; key < range.last; key += value_chunk) {
      checkpoint(value_chunk * columns);
      simd_->float_product.multiply(
          {.extent = {rows, columns},
           .depth = std::min(value_chunk, range.last - key),
           .left = {packed.scores.at(0, key)},
           .panel = panel + (key - packed.range.first) * round_up(columns, simd_->lanes),
           .out = out.at(0, column),
           .residual = key > range.first ? out.at(0, column) : Rows()},
          {});
    }
  }
}

void WindowedAttention::attend(const AttentionTensors& tensors, const Layout::Offsets& head,
                               const Packed& packed, int64_t first, int64_t rows) const {
  const ConstRows queries{tensors.queries + head[Layout::of_queries], layout_.query_stride};
  const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(first, head[Layout::of_mask]);
  const Rows out = Rows{tensors.out, layout_.out_stride}.at(first, head[Layout::of_out]);
  const KeyRange range = layout_.visible(tensors, head, first, rows);
  if (range.size() == 0) {
    for (int64_t row = 0; row < rows; ++row) std::fill_n(out.at(row).data, layout_.values.columns, 0.0F);
    return;
  }
  score(packed, queries.at(first), rows, range);
  float shares[window_block];
  for (int64_t row = 0; row < rows; ++row) {
    layout_.weigh(*simd_, range, layout_.visible(tensors, head, first + row, 1), packed.scores.at(row).data,
                  mask.at(row).data, shares + row);
  }
  mix(packed, rows, range, out);
  simd_->elementwise({.op = Elementwise::Op::mul,
                      .extent = {rows, layout_.values.columns},
                      .a = {out},
                      .b = {{shares, 1}, true},
                      .out = out});
}

void WindowedAttention::run(const Parallel& parallel, const AttentionTensors& tensors) const {
  const int64_t parts = ceil_div(layout_.queries, task_rows_),
                cuts = ceil_div(layout_.members.count, task_members_);
  parallel.for_each(layout_.groups.count() * cuts * parts, [&](int64_t task, std::byte* scratch) {
    const ScopedFloatMode flushing(flushing_float_mode);
    // Taking a head's last and first parts in turn gives any run of tasks about the same work.
    const int64_t turn = task % parts;
    const int64_t first = (turn % 2 == 0 ? parts - 1 - turn / 2 : turn / 2) * task_rows_;
    const int64_t last = std::min(first + task_rows_, layout_.queries);
    const auto group = layout_.groups.offsets(task / parts / cuts);
    const Packed packed = pack(tensors, group, layout_.visible(tensors, group, first, last - first),
                               reinterpret_cast<float*>(scratch));
    const int64_t first_member = task / parts % cuts * task_members_;
    for (int64_t i = first_member; i < std::min(first_member + task_members_, layout_.members.count); ++i) {
      for (int64_t row = first; row < last; row += window_block)
        attend(tensors, layout_.member(group, i), packed, row, std::min(window_block, last - row));
    }
  });
}

}  // namespace plait::kernels
