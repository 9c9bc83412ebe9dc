#include "kernels/attention/thin_attention.hpp"

#include "kernels/product/float_product.hpp"

namespace plait::kernels {
namespace {

/// The heads of a group take turns at this many keys, which stay in L1 for heads of up to 128 elements.
constexpr int64_t shared_chunk = 64;
/// Bounds the scratch memory, at the price of fetching the keys again.
constexpr int64_t most_thin_members = 16;

}  // namespace

bool ThinAttention::takes(const AttentionLayout& layout) {
  return layout.queries <= thin_rows && layout.values.column_stride == 1 &&
         (layout.keys.depth_stride == 1 || layout.keys.column_stride == 1);
}

ThinAttention::ThinAttention(const Machine& machine, const AttentionLayout& layout)
    : simd_(machine.simd), layout_(layout) {
  const int64_t cuts = ceil_div(machine.threads, layout.groups.count());
  task_members_ =
      even_share(layout.members.count, std::min(most_thin_members, ceil_div(layout.members.count, cuts)));
}

void ThinAttention::score(const AttentionTensors& tensors, const Heads& heads, KeyRange range) const {
  const StridedMatrix& keys = layout_.keys;
  const float* const data =
      tensors.keys + heads.first[AttentionLayout::of_keys] + range.first * keys.column_stride;
  for (int64_t i = 0; i < heads.count; ++i) {
    const ConstRows queries{tensors.queries + layout_.member(heads.first, i)[AttentionLayout::of_queries],
                            layout_.query_stride};
    const Rows scores = heads.scores.at(i * layout_.queries, range.first);
    if (keys.depth_stride == 1) {
      for (int64_t row = 0; row < layout_.queries; ++row) {
        simd_->dot_rows({range.size(), keys.depth}, {data, keys.column_stride}, queries.at(row).data,
                        scores.at(row).data);
      }
    } else {
      multiply_unpacked(*simd_,
                        {.extent = {layout_.queries, range.size()},
                         .depth = keys.depth,
                         .left = {queries},
                         .panel = data,
                         .out = scores},
                        {keys.depth_stride, simd_->panel_width});
    }
  }
}

void ThinAttention::mix(const AttentionTensors& tensors, const Heads& heads, KeyRange range,
                        bool adds) const {
  const StridedMatrix& values = layout_.values;
  // With one query, neighbouring heads are the rows of one product.
  const int64_t rows = heads.count * layout_.queries;
  const int64_t stride =
      layout_.queries == 1 ? layout_.members.strides[AttentionLayout::of_out] : layout_.out_stride;
  static_assert(thin_rows == 2);
  for (int64_t row = 0; row < rows; row += thin_rows) {
    const Rows out{tensors.out + layout_.member(heads.first, row / layout_.queries)[AttentionLayout::of_out],
                   stride};
    multiply_unpacked(*simd_,
                      {.extent = {std::min(thin_rows, rows - row), values.columns},
                       .depth = range.size(),
                       .left = {heads.scores.at(row, range.first)},
                       .panel = tensors.values + heads.first[AttentionLayout::of_values] +
                                range.first * values.depth_stride,
                       .out = out,
                       .residual = adds ? out : Rows()},
                      {values.depth_stride, simd_->panel_width});
  }
}

void ThinAttention::attend(const AttentionTensors& tensors, const Heads& heads) const {
  const KeyRange range = layout_.visible(tensors, heads.first, 0, layout_.queries);
  const int64_t chunk = layout_.members.count > 1 ? shared_chunk : range.size();
  for (int64_t key = range.first; key < range.last; key += chunk)
    score(tensors, heads, {key, std::min(key + chunk, range.last)});
  for (int64_t i = 0; i < heads.count; ++i) {
    const auto head = layout_.member(heads.first, i);
    const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(0, head[AttentionLayout::of_mask]);
    const Rows out{tensors.out + head[AttentionLayout::of_out], layout_.out_stride};
    for (int64_t row = 0; row < layout_.queries; ++row) {
      layout_.weigh(*simd_, range, layout_.visible(tensors, head, row, 1),
                    heads.scores.at(i * layout_.queries + row).data, mask.at(row).data, nullptr);
      if (range.size() == 0) std::fill_n(out.at(row).data, layout_.values.columns, 0.0F);
    }
  }
  for (int64_t key = range.first; key < range.last; key += chunk)
    mix(tensors, heads, {key, std::min(key + chunk, range.last)}, key > range.first);
}

void ThinAttention::run(const Parallel& parallel, const AttentionTensors& tensors) const {
  const int64_t positions = layout_.keys.columns, members = layout_.members.count;
  const int64_t cuts = ceil_div(members, task_members_);
  for_runs(parallel, layout_.groups.count() * cuts, positions * (layout_.keys.depth + layout_.values.columns),
           [&](int64_t first, int64_t count, std::byte* scratch) {
             const ScopedFloatMode flushing(flushing_float_mode);
             for (int64_t task = first; task < first + count; ++task) {
               const int64_t member = task % cuts * task_members_;
               attend(tensors, {layout_.member(layout_.groups.offsets(task / cuts), member),
                                std::min(task_members_, members - member),
                                {reinterpret_cast<float*>(scratch), positions}});
             }
           });
}

}  // namespace plait::kernels
