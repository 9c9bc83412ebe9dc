#include "ops/registry.hpp"

#include <algorithm>

#include "ops/families.hpp"

namespace plait {

// Every family. Each table is defined at the end of the family's file.
// NOLINTBEGIN(readability-redundant-declaration): a unity build may put a family's file before this one
extern const OpTable binary_ops, block_ops, by_position_ops, cast_ops, conv_ops, cumulative_ops, einsum_ops,
    filter_ops, fold_ops, fourier_ops, gather_ops, generate_ops, grid_ops, integer_product_ops, loss_ops,
    matmul_ops, matrix_ops, movement_ops, normalization_ops, pad_ops, pool_ops, quantize_ops, random_ops,
    ranking_ops, rearrange_ops, recurrent_ops, reduce_ops, reshape_ops, resize_ops, roi_ops, scatter_ops,
    selection_ops, sequence_ops, slice_ops, softmax_ops, string_ops, suppression_ops, tokenizer_ops,
    packing_ops, gguf_ops, inverse_ops, unary_ops, vector_norm_ops;
// NOLINTEND(readability-redundant-declaration)

namespace {

constexpr const OpTable* families[] = {&binary_ops,        &block_ops,
                                       &by_position_ops,   &cast_ops,
                                       &conv_ops,          &cumulative_ops,
                                       &einsum_ops,        &filter_ops,
                                       &fold_ops,          &fourier_ops,
                                       &gather_ops,        &generate_ops,
                                       &grid_ops,          &integer_product_ops,
                                       &loss_ops,          &matmul_ops,
                                       &matrix_ops,        &movement_ops,
                                       &normalization_ops, &pad_ops,
                                       &pool_ops,          &quantize_ops,
                                       &random_ops,        &ranking_ops,
                                       &rearrange_ops,     &recurrent_ops,
                                       &reduce_ops,        &reshape_ops,
                                       &resize_ops,        &roi_ops,
                                       &scatter_ops,       &selection_ops,
                                       &sequence_ops,      &slice_ops,
                                       &softmax_ops,       &suppression_ops,
                                       &string_ops,        &tokenizer_ops,
                                       &packing_ops,       &gguf_ops,
                                       &inverse_ops,       &unary_ops,
                                       &vector_norm_ops};

}  // namespace

OpPtr share(const Op* op) { return OpPtr(op); }

const OpEntry* find_op(std::string_view domain, std::string_view name) {
  for (const OpTable* family : families) {
    if (family->domain != domain) continue;
    const auto found = std::ranges::find(family->entries, name, &OpEntry::name);
    if (found != family->entries.end()) return &*found;
  }
  return nullptr;
}

std::vector<const OpEntry*> all_ops(std::string_view domain) {
  std::vector<const OpEntry*> entries;
  for (const OpTable* family : families) {
    if (family->domain != domain) continue;
    for (const OpEntry& entry : family->entries) entries.push_back(&entry);
  }
  std::ranges::sort(entries, {}, &OpEntry::name);
  return entries;
}

}  // namespace plait
