#include "kernels/attention/layout.hpp"

#include <bit>
#include <cmath>

namespace plait::kernels {
namespace {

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

void AttentionLayout::find_members() {
  if (groups.loops().empty()) return;
  const Offsets& strides = groups.loops().back().strides;
  if (strides[of_keys] == 0 && strides[of_values] == 0 && strides[of_starts] == 0 && strides[of_ends] == 0)
    members = groups.take_innermost();
}

AttentionLayout::Offsets AttentionLayout::member(Offsets group, int64_t index) const {
  for (size_t i = 0; i < operands; ++i) group[i] += index * members.strides[i];
  return group;
}

double AttentionLayout::flops() const {
  return 2.0 * static_cast<double>(heads() * queries) * static_cast<double>(keys.columns) *
         static_cast<double>(keys.depth + values.columns);
}

KeyRange AttentionLayout::visible(const AttentionTensors& tensors, const Offsets& group, int64_t first,
                                  int64_t count) const {
  if (!window) return {0, keys.columns};
  constexpr int64_t farthest = Window::unbounded / 2;
  const int64_t position = std::clamp(tensors.starts[group[of_starts]], -farthest, farthest) + first;
  const int64_t end = tensors.ends != nullptr
                          ? std::clamp<int64_t>(tensors.ends[group[of_ends]], 0, keys.columns)
                          : keys.columns;
  return {std::clamp<int64_t>(position - window->before, 0, end),
          std::clamp<int64_t>(position + count + window->after, 0, end)};
}

void AttentionLayout::clear_replaced(Extent extent, Rows scores, ConstRows mask) const {
  for (int64_t row = 0; fill && row < extent.rows; ++row)
    clear_row(scores.at(row).data, mask.at(row).data, extent.columns, *fill);
}

void AttentionLayout::weigh(const SimdTarget& simd, KeyRange scored, KeyRange seen, float* scores,
                            const float* mask, float* share) const {
  if (window && mask != nullptr &&
      std::all_of(mask + seen.first, mask + seen.last, [](float bias) { return bias == -INFINITY; }))
    seen.last = seen.first;
  std::fill(scores + scored.first, scores + seen.first, 0.0F);
  std::fill(scores + seen.last, scores + scored.last, 0.0F);
  if (seen.size() == 0) {
    if (share != nullptr) *share = 1;
    return;
  }
  const Extent extent{1, seen.size()};
  const Rows row{scores + seen.first};
  const ConstRows biases = ConstRows{mask}.at(0, seen.first);
  if (cap > 0) {
    const float factor = scale / cap;
    simd.elementwise(
        {.op = Elementwise::Op::mul, .extent = extent, .a = {row}, .b = {{&factor}, true}, .out = row});
    simd.activate({Activation::Kind::tanh}, extent, row, row);
  }
  clear_replaced(extent, row, biases);
  simd.softmax({extent, row, row, cap > 0 ? cap : scale, biases, nan_to_zero, share});
}

}  // namespace plait::kernels
