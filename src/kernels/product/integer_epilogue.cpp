#include "kernels/product/integer_epilogue.hpp"

namespace plait::kernels {
namespace {

template <class T>
const T* advanced(const T* pointer, int64_t count) {
  return pointer != nullptr ? pointer + count : nullptr;
}

}  // namespace

void IntegerEpilogue::apply(const SimdTarget& simd, int64_t row, int64_t column, Extent extent,
                            Sums sums) const {
  const Rows floats = result == Result::bytes ? Rows{reinterpret_cast<float*>(sums.data), sums.stride}
                                              : Rows{static_cast<float*>(out), out_stride}.at(row, column);
  const Bytes bytes =
      Bytes{result == Result::bytes ? static_cast<uint8_t*>(out) : nullptr, out_stride}.at(row, column);
  // The QLinear operators need only one pass.
  const bool only_rounds = rescale.levels.scales == nullptr && rescale.bias == nullptr &&
                           rescale.residual.data == nullptr && !rescale.activation;
  Rescale job = rescale;
  job.column_sums = advanced(job.column_sums, column);
  job.offsets = advanced(job.offsets, column);
  job.scales = advanced(job.scales, column * job.scale_step);
  job.bias = advanced(job.bias, column);
  job.extent = {left.varies() ? 1 : extent.rows, extent.columns};
  for (int64_t done = 0; done < extent.rows; done += job.extent.rows) {
    const Levels own = left.from(row + done);
    job.zero = own.unsigned_zero();
    job.scale = own.scale();
    job.sums = sums.at(done);
    job.residual = rescale.residual.at(row + done, column);
    job.out = floats.at(done);
    if (only_rounds) job.bytes = bytes.at(done);
    simd.rescale(job);
  }
  if (job.activation.needs_pass()) simd.activate(job.activation, extent, floats, floats);
  if (result == Result::bytes && !only_rounds) simd.quantize(extent, floats, job.levels, bytes);
  if (table != nullptr) simd.look_up(extent, bytes, *table, bytes);
  if (sum.b.data != nullptr)
    simd.add_bytes({extent, bytes, sum.b.at(row, column), bytes, sum.a_levels, sum.b_levels, sum.out_levels,
                    sum.activation});
}

}  // namespace plait::kernels
