#include "kernels/attention/attention.hpp"

#include <bit>

namespace plait::kernels {
namespace {

constexpr int64_t block_queries = 48;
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

Attention::Attention(const Machine& machine, const Layout& layout)
    : simd_(machine.simd),
      layout_(layout),
      scores_(machine.with_threads(1), product_with(layout, layout.keys)),
      mix_(machine.with_threads(1), product_with(layout, layout.values)),
      key_floats_(round_up(packed_size(*simd_, layout.keys.depth, layout.keys.columns), cache_line)),
      value_floats_(round_up(packed_size(*simd_, layout.values.depth, layout.values.columns), cache_line)),
      score_stride_(staggered(layout.keys.columns)) {
  const int64_t parts_wanted = ceil_div(machine.threads, layout.heads.count());
  task_rows_ = even_share(layout.queries, std::min(task_queries, ceil_div(layout.queries, parts_wanted)),
                          float_tile_rows);
  block_rows_ = even_share(task_rows_, block_queries, float_tile_rows);
}

size_t Attention::scratch_bytes() const {
  return (key_floats_ + value_floats_ + block_queries * score_stride_) * sizeof(float);
}

void Attention::run(const Parallel& parallel, const Tensors& tensors) const {
  const int64_t heads = layout_.heads.count();
  const int64_t parts = ceil_div(layout_.queries, task_rows_);
  const int64_t positions = layout_.keys.columns;

  parallel.for_each(heads * parts, [&](int64_t task, std::byte* scratch) {
    const ScopedFloatMode flushing(flushing_float_mode);
    const auto offsets = layout_.heads.offsets(task / parts);
    auto* packed_keys = reinterpret_cast<float*>(scratch);
    float* packed_values = packed_keys + key_floats_;
    const Rows scores{packed_values + value_floats_, score_stride_};
    StridedMatrix keys = layout_.keys;
    StridedMatrix values = layout_.values;
    keys.data = tensors.keys + offsets[1];
    values.data = tensors.values + offsets[2];
    pack_panels(*simd_, keys, packed_keys);
    pack_panels(*simd_, values, packed_values);

    const ConstRows queries{tensors.queries + offsets[0], layout_.query_stride};
    const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(0, offsets[3]);
    const Rows out{tensors.out + offsets[4], layout_.out_stride};
    const int64_t first = task % parts * task_rows_;
    const int64_t last = std::min(first + task_rows_, layout_.queries);
    for (int64_t row = first; row < last; row += block_rows_) {
      const int64_t rows = std::min(block_rows_, last - row);
      float shares[block_queries];
      scores_.multiply({{queries.at(row)}, packed_keys, scores}, rows, 0, positions);
      layout_.clear_replaced(scores, mask.at(row), rows);
      simd_->softmax(
          {{rows, positions}, scores, scores, layout_.scale, mask.at(row), layout_.nan_to_zero, shares});
      mix_.multiply({{scores}, packed_values, out.at(row)}, rows, 0, values.columns);
      // Softmax's division is cheaper here, where a row is short.
      simd_->elementwise({.op = Elementwise::Op::mul,
                          .extent = {rows, values.columns},
                          .a = {out.at(row)},
                          .b = {{shares, 1}, true},
                          .out = out.at(row)});
    }
  });
}

}  // namespace plait::kernels
