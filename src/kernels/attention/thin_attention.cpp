#include "kernels/attention/thin_attention.hpp"

#include "kernels/product/float_product.hpp"

namespace plait::kernels {
namespace {

/// The heads of a group take turns at this many keys, which stay in L1 for heads of up to 128 elements.
constexpr int64_t shared_chunk = 64;
/// Bounds the scratch memory, at the price of fetching the keys again.
constexpr int64_t most_thin_members = 16;

/// With fewer keys, a head takes less time than two more loops would.
constexpr int64_t fewest_shared_keys = 512;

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

void ThinAttention::mix(const AttentionTensors& tensors, const Heads& heads, KeyRange range, bool adds,
                        int64_t column, int64_t count) const {
  const StridedMatrix& values = layout_.values;
  // With one query, neighbouring heads are the rows of one product.
  const int64_t rows = heads.count * layout_.queries;
  const int64_t stride =
      layout_.queries == 1 ? layout_.members.strides[AttentionLayout::of_out] : layout_.out_stride;
  static_assert(thin_rows == 2);
  for (int64_t row = 0; row < rows; row += thin_rows) {
    const Rows out{
        tensors.out + layout_.member(heads.first, row / layout_.queries)[AttentionLayout::of_out] + column,
        stride};
    multiply_unpacked(*simd_,
                      {.extent = {std::min(thin_rows, rows - row), count},
                       .depth = range.size(),
                       .left = {heads.scores.at(row, range.first)},
                       .panel = tensors.values + heads.first[AttentionLayout::of_values] +
                                range.first * values.depth_stride + column,
                       .out = out,
                       .residual = adds ? out : Rows()},
                      {values.depth_stride, simd_->panel_width});
  }
}

void ThinAttention::score_part(const AttentionTensors& tensors, const Heads& heads, int64_t part,
                               int64_t parts) const {
  const KeyRange range = layout_.visible(tensors, heads.first, 0, layout_.queries);
  const int64_t share = round_up(ceil_div(range.size(), parts), shared_chunk);
  const int64_t chunk = layout_.members.count > 1 ? shared_chunk : share,
                last = std::min(range.first + (part + 1) * share, range.last);
  for (int64_t key = range.first + part * share; key < last; key += chunk)
    score(tensors, heads, {key, std::min(key + chunk, last)});
}

void ThinAttention::weigh(const AttentionTensors& tensors, const Heads& heads) const {
  const KeyRange range = layout_.visible(tensors, heads.first, 0, layout_.queries);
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
}

void ThinAttention::mix_all(const AttentionTensors& tensors, const Heads& heads, int64_t column,
                            int64_t count) const {
  const KeyRange range = layout_.visible(tensors, heads.first, 0, layout_.queries);
  const int64_t chunk = layout_.members.count > 1 ? shared_chunk : range.size();
  for (int64_t key = range.first; key < range.last; key += chunk)
    mix(tensors, heads, {key, std::min(key + chunk, range.last)}, key > range.first, column, count);
}

ThinAttention::Heads ThinAttention::heads_of(int64_t task, std::byte* scratch) const {
  const int64_t members = layout_.members.count, cuts = ceil_div(members, task_members_),
                member = task % cuts * task_members_;
  return {layout_.member(layout_.groups.offsets(task / cuts), member),
          std::min(task_members_, members - member),
          {reinterpret_cast<float*>(scratch), layout_.keys.columns}};
}

// For more threads than heads: they share a head's keys, and then its columns, so no sum is cut. A head's
// scores lie in the scratch memory of the thread with its number.
void ThinAttention::run_in_phases(const Parallel& parallel, const AttentionTensors& tensors,
                                  int64_t tasks) const {
  const auto in_parts = [&](int64_t parts, const auto& body) {
    parallel.for_each(tasks * parts, [&](int64_t index, std::byte*) {
      const ScopedFloatMode flushing(flushing_float_mode);
      body(heads_of(index / parts, parallel.scratch + index / parts * parallel.scratch_stride),
           index % parts);
    });
  };
  const int64_t parts = parallel.threads() / tasks, columns = layout_.values.columns;
  const int64_t share = round_up(ceil_div(columns, parts), cache_line);
  in_parts(parts, [&](const Heads& heads, int64_t part) { score_part(tensors, heads, part, parts); });
  in_parts(1, [&](const Heads& heads, int64_t) { weigh(tensors, heads); });
  in_parts(ceil_div(columns, share), [&](const Heads& heads, int64_t part) {
    mix_all(tensors, heads, part * share, std::min(share, columns - part * share));
  });
}

void ThinAttention::run(const Parallel& parallel, const AttentionTensors& tensors) const {
  const int64_t positions = layout_.keys.columns,
                tasks = layout_.groups.count() * ceil_div(layout_.members.count, task_members_);
  if (2 * tasks <= parallel.threads() && positions >= fewest_shared_keys)
    return run_in_phases(parallel, tensors, tasks);
  for_runs(parallel, tasks, positions * (layout_.keys.depth + layout_.values.columns),
           [&](int64_t first, int64_t count, std::byte* scratch) {
             const ScopedFloatMode flushing(flushing_float_mode);
             for (int64_t task = first; task < first + count; ++task) {
               const Heads heads = heads_of(task, scratch);
               score_part(tensors, heads, 0, 1);
               weigh(tensors, heads);
               mix_all(tensors, heads, 0, layout_.values.columns);
             }
           });
}

}  // namespace plait::kernels
