#include "ops/registry.hpp"

#include <algorithm>

#include "ops/families.hpp"
#include "ops/support/dynamic.hpp"

namespace plait {
namespace {

constexpr const OpTable* families[] = {
    &binary_ops,        &cast_ops,        &conv_ops,        &einsum_ops,
    &gather_ops,        &generate_ops,    &matmul_ops,      &movement_ops,
    &normalization_ops, &pad_ops,         &pool_ops,        &ranking_ops,
    &rearrange_ops,     &recurrent_ops,   &reduce_ops,      &resize_ops,
    &cumulative_ops,    &scatter_ops,     &vector_norm_ops, &reshape_ops,
    &slice_ops,         &softmax_ops,     &unary_ops,       &integer_product_ops,
    &quantize_ops,      &selection_ops,   &sequence_ops,    &suppression_ops,
    &fold_ops,          &fourier_ops,     &grid_ops,        &loss_ops,
    &matrix_ops,        &by_position_ops, &random_ops,      &roi_ops,
    &filter_ops,
};

}  // namespace

OpPtr share(const Op* op) { return OpPtr(op); }

const OpEntry* find_op(std::string_view name) {
  for (const OpTable* family : families) {
    for (const OpEntry& entry : *family) {
      if (entry.name == name) return &entry;
    }
  }
  return nullptr;
}

std::vector<const OpEntry*> all_ops() {
  std::vector<const OpEntry*> entries;
  for (const OpTable* family : families) {
    for (const OpEntry& entry : *family) entries.push_back(&entry);
  }
  std::sort(entries.begin(), entries.end(),
            [](const OpEntry* a, const OpEntry* b) { return a->name < b->name; });
  return entries;
}

}  // namespace plait
