#include "backends/cpu/weight_pool.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/matrix_source.hpp"
#include "base/checked.hpp"
#include "base/rounding.hpp"
#include "engine/pool/team.hpp"
#include "graph/graph.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {

Weights WeightPool::allocate(int64_t floats) {
  const size_t bytes = round_up(checked_multiply(floats, sizeof(float)), memory_alignment);
  total_ += bytes;
  if (!block_ || block_->size() - used_ < bytes) {
    // Blocks grow with the model. The end of one that goes unused is never touched, so it costs only
    // addresses.
    constexpr size_t largest_block = size_t{64} << 20, small_model = size_t{2} << 20;
    // A huge page is resident as a whole, so a small model takes none.
    block_ = std::make_shared<Memory>(
        total_ < small_model ? Memory(std::max(bytes, total_ / 2))
                             : Memory::lasting(std::max(bytes, std::min(4 * total_, largest_block))));
    used_ = 0;
  }
  used_ += bytes;
  return {block_, reinterpret_cast<float*>(block_->data() + used_ - bytes)};
}

Weights WeightPool::zeros(int64_t floats) {
  Weights weights = allocate(floats);
  std::fill_n(weights.get(), floats, 0.0F);
  return weights;
}

Weights WeightPool::padded(const Tensor& constant, int64_t groups, int64_t padded) {
  Weights weights = zeros(groups * padded);
  const size_t run = constant.bytes() / groups;
  for (int64_t group = 0; group < groups && run > 0; ++group) {
    std::memcpy(weights.get() + group * padded, static_cast<const std::byte*>(constant.data()) + group * run,
                run);
  }
  return weights;
}

Weights WeightPool::deduplicated(const Tensor& source, Weights packed, int64_t floats) {
  Weights& earlier = by_source_[{source.data(), floats}];
  // The address is only a hint: that source may have been freed since, or packed in another way.
  if (!earlier || std::memcmp(earlier.get(), packed.get(), floats * sizeof(float)) != 0)
    return earlier = std::move(packed);
  const size_t bytes = block_->data() + used_ - reinterpret_cast<std::byte*>(packed.get());
  used_ -= bytes;
  total_ -= bytes;
  return earlier;
}

void WeightPool::pack(const kernels::SimdTarget& simd, kernels::PanelForm form, int64_t depth,
                      int64_t columns, FunctionRef<void(int64_t, int64_t, float*)> pack_floats,
                      void* out) const {
  // Half a huge page, most of whose time is in its faults. Less would not repay waking a thread.
  constexpr int64_t least_shared = int64_t{1} << 18;
  if (depth * columns < 2 * least_shared)
    return kernels::pack_in_form(simd, form, depth, columns, pack_floats, out);
  Team team(threads_);
  const int64_t share = kernels::even_share(
      columns, std::max(ceil_div(columns, team.size()), least_shared / depth), kernels::strip_columns);
  team.for_each(ceil_div(columns, share), [&](int64_t part, unsigned) {
    const int64_t start = part * share;
    kernels::pack_in_form(
        simd, form, depth, std::min(share, columns - start),
        [&](int64_t first, int64_t count, float* to) { pack_floats(start + first, count, to); },
        static_cast<std::byte*>(out) + form.bytes(simd, depth, start));
  });
}

PackedMatrix WeightPool::shared(const Recipe& recipe, FunctionRef<PackedMatrix()> make) {
  auto& [known, matrix] = shared_[recipe];
  Weights panels = known.lock();
  if (!panels) {
    matrix = make();
    // A count of its own, and not its block's, lets the entry lapse with the kernels of the matrix's graph.
    const auto owner = std::make_shared<Weights>(std::move(matrix.panels));
    known = panels = Weights(owner, owner->get());
  }
  return {panels, matrix.form, matrix.depth, matrix.columns};
}

PackedMatrix WeightPool::panels(const kernels::Machine& machine, const Value& matrix, bool transposed,
                                bool exact) {
  return shared({{&matrix}, {transposed, exact}}, [&] {
    const MatrixSource source(matrix.fact.constant, transposed);
    const int64_t depth = source.depth(), columns = source.columns();
    const kernels::PanelForm form =
        kernels::choose_form(machine, {depth, columns, source.survey(machine), exact ? 0.0 : 1.0});
    const int64_t floats = form.bytes(*machine.simd, depth, columns) / static_cast<int64_t>(sizeof(float));
    const Weights packed = allocate(floats);
    pack(
        *machine.simd, form, depth, columns,
        [&](int64_t first, int64_t count, float* out) { source.pack(*machine.simd, first, count, out); },
        packed.get());
    return PackedMatrix{deduplicated(matrix.fact.constant, packed, floats), form, depth, columns};
  });
}

}  // namespace plait::cpu
