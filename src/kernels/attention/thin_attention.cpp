#include "kernels/attention/thin_attention.hpp"

namespace plait::kernels {

bool ThinAttention::takes(const Attention::Layout& layout) {
  return layout.queries <= thin_rows && layout.values.column_stride == 1 &&
         (layout.keys.depth_stride == 1 || layout.keys.column_stride == 1);
}

double ThinAttention::flops() const {
  return 2.0 * static_cast<double>(layout_.heads.count() * layout_.queries) *
         static_cast<double>(layout_.keys.columns * (layout_.keys.depth + layout_.values.columns));
}

void ThinAttention::multiply(ConstRows left, const StridedMatrix& right, const float* data, Rows out) const {
  multiply_unpacked(*simd_,
                    {.extent = {layout_.queries, right.columns},
                     .depth = right.depth,
                     .left = {left},
                     .panel = data,
                     .out = out},
                    {right.depth_stride, simd_->panel_width});
}

void ThinAttention::run(const Parallel& parallel, const Attention::Tensors& tensors) const {
  const StridedMatrix& keys = layout_.keys;
  const int64_t positions = keys.columns;
  for_runs(parallel, layout_.heads.count(), positions * (keys.depth + layout_.values.columns),
           [&](int64_t first, int64_t count, std::byte* scratch) {
             const ScopedFloatMode flushing(flushing_float_mode);
             const Rows scores{reinterpret_cast<float*>(scratch), positions};
             for (int64_t head = first; head < first + count; ++head) {
               const auto offsets = layout_.heads.offsets(head);
               const ConstRows queries{tensors.queries + offsets[0], layout_.query_stride};
               if (keys.depth_stride == 1) {
                 for (int64_t row = 0; row < layout_.queries; ++row) {
                   simd_->dot_rows({positions, keys.depth}, {tensors.keys + offsets[1], keys.column_stride},
                                   queries.at(row).data, scores.at(row).data);
                 }
               } else {
                 multiply(queries, keys, tensors.keys + offsets[1], scores);
               }
               const ConstRows mask = ConstRows{tensors.mask, layout_.mask_stride}.at(0, offsets[3]);
               layout_.clear_replaced(scores, mask, layout_.queries);
               simd_->softmax({.extent = {layout_.queries, positions},
                               .in = scores,
                               .out = scores,
                               .scale = layout_.scale,
                               .mask = mask,
                               .nan_to_zero = layout_.nan_to_zero});
               multiply(scores, layout_.values, tensors.values + offsets[2],
                        {tensors.out + offsets[4], layout_.out_stride});
             }
           });
}

}  // namespace plait::kernels
