#include "backends/cpu/matrix_source.hpp"

#include <cstring>
#include <vector>

#include "kernels/product/panels.hpp"
#include "kernels/rows/half.hpp"

namespace plait::cpu {
namespace {

/// Elements that are widened together.
constexpr int64_t widened_stretch = 1024;

}  // namespace

void MatrixSource::widen(int64_t first, int64_t count, float* out) const {
  const auto format = matrix_.type() == DataType::float16 ? kernels::Half::float16 : kernels::Half::bfloat16;
  for (int64_t done = 0; done < count; done += widened_stretch) {
    // The elements may lie in the model's file, at any address.
    uint16_t aligned[widened_stretch];
    const int64_t length = std::min(widened_stretch, count - done);
    std::memcpy(aligned, static_cast<const std::byte*>(matrix_.data()) + (first + done) * sizeof(uint16_t),
                length * sizeof(uint16_t));
    kernels::widen(format, aligned, out + done, length);
  }
}

kernels::Survey MatrixSource::survey(const kernels::Machine& machine) const {
  const auto size = static_cast<int64_t>(matrix_.size());
  if (matrix_.type() == DataType::float32)
    return kernels::survey_weights(machine, static_cast<const float*>(matrix_.data()), size);
  kernels::Survey all;
  for (int64_t first = 0; first < size; first += widened_stretch) {
    float floats[widened_stretch];
    const int64_t length = std::min(widened_stretch, size - first);
    widen(first, length, floats);
    all &= machine.simd->survey(length, floats);
  }
  return all;
}

void MatrixSource::pack(const kernels::SimdTarget& simd, int64_t first, int64_t count, float* out) const {
  const int64_t rows = depth();
  const auto as_matrix = [&](const float* data, int64_t wanted, int64_t all) {
    return kernels::StridedMatrix{data, rows, wanted, transposed_ ? 1 : all, transposed_ ? rows : 1};
  };
  if (matrix_.type() == DataType::float32) {
    const float* data = static_cast<const float*>(matrix_.data()) + first * (transposed_ ? rows : 1);
    return kernels::pack_panels(simd, as_matrix(data, count, columns()), out);
  }
  std::vector<float> floats(rows * std::min(count, kernels::strip_columns));
  for (int64_t column = first; column < first + count; column += kernels::strip_columns) {
    const int64_t width = std::min(kernels::strip_columns, first + count - column);
    if (transposed_) {
      widen(column * rows, width * rows, floats.data());
    } else {
      for (int64_t k = 0; k < rows; ++k) widen(k * columns() + column, width, &floats[k * width]);
    }
    kernels::pack_panels(simd, as_matrix(floats.data(), width, width), out + (column - first) * rows);
  }
}

}  // namespace plait::cpu
