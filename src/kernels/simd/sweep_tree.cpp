// A decision tree on vectors of rows, with no branch and no gather.
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {

void sweep_tree(const TreeSweep& job) {
  constexpr hn::RebindToSigned<Tag> d;
  // Four vectors share the loads of a record, and hide the latency of each other's choices.
  constexpr int vectors = 4;
  for (int64_t row = 0; row < job.rows; row += vectors * lanes) {
    hn::Vec<decltype(d)> at[vectors];
    PLAIT_UNROLL
    for (auto& record : at) record = hn::Set(d, job.root);
    for (const int32_t test : job.tests) {
      const TreeRecord& record = job.records[test];
      const auto self = hn::Set(d, test), bound = hn::Set(d, record.bound), low = hn::Set(d, record.next);
      const int32_t* const keys = job.keys + record.column + row;
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const auto is_above = hn::Gt(hn::LoadU(d, keys + v * lanes), bound);
        const auto next = HWY_TARGET == HWY_AVX3 ? hn::IfThenElse(is_above, hn::Add(low, hn::Set(d, 1)), low)
                                                 : hn::Sub(low, hn::VecFromMask(d, is_above));
        at[v] = hn::IfThenElse(hn::Eq(at[v], self), next, at[v]);
      }
    }
    PLAIT_UNROLL
    for (int v = 0; v < vectors; ++v) hn::StoreU(at[v], d, job.leaves + row + v * lanes);
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
