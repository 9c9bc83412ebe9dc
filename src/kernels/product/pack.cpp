#include "kernels/product/pack.hpp"

#include <cstring>
#include <vector>

#include "base/checkpoint.hpp"

namespace plait::kernels {
namespace {

/// `matrix` has at most `width` columns.
void pack_panel(const SimdTarget& simd, const StridedMatrix& matrix, int64_t width, float* out) {
  if (matrix.columns < width) std::fill_n(out, matrix.depth * width, 0.0F);
  if (matrix.column_stride == 1) {
    simd.activate({}, {matrix.depth, matrix.columns}, {matrix.data, matrix.depth_stride}, {out, width});
  } else if (matrix.depth_stride == 1) {
    simd.transpose({matrix.columns, matrix.depth}, {matrix.data, matrix.column_stride}, {out, width});
  } else {
    for (int64_t k = 0; k < matrix.depth; ++k) {
      for (int64_t column = 0; column < matrix.columns; ++column) {
        const void* const unaligned = matrix.data + k * matrix.depth_stride + column * matrix.column_stride;
        std::memcpy(out + k * width + column, unaligned, sizeof(float));
      }
    }
  }
}

}  // namespace

void pack_panels(const SimdTarget& simd, const StridedMatrix& matrix, float* out) {
  // Row-major sources go in bands, or each panel would touch every page of a large one for a single cache
  // line. The others' bands only let a run stop.
  const int64_t band = matrix.column_stride == 1 ? 32 : 4096;
  for (int64_t top = 0; top < matrix.depth; top += band) {
    for (int64_t column = 0; column < matrix.columns; column += simd.panel_width) {
      StridedMatrix part = matrix;
      part.data += top * matrix.depth_stride + column * matrix.column_stride;
      part.depth = std::min(band, matrix.depth - top);
      part.columns = std::min(simd.panel_width, matrix.columns - column);
      const int64_t width = round_up(part.columns, simd.lanes);
      checkpoint(part.depth * width);
      pack_panel(simd, part, width, out + column * matrix.depth + top * width);
    }
  }
}

void pack_filters(const SimdTarget& simd, const float* filters, FilterSize size, float* out, float* room) {
  const int64_t depth = size.channels * size.taps;
  if (size.taps == 1) return pack_panels(simd, {filters, depth, size.filters, 1, depth}, out);
  std::vector<float> own_room(room == nullptr ? depth * simd.panel_width : 0);
  float* const by_channel = room != nullptr ? room : own_room.data();
  for (int64_t filter = 0; filter < size.filters; filter += simd.panel_width) {
    const int64_t columns = std::min(simd.panel_width, size.filters - filter);
    const int64_t width = round_up(columns, simd.lanes);
    pack_panel(simd, {filters + filter * depth, depth, columns, 1, depth}, width, by_channel);
    for (int64_t first = 0; first < size.channels; first += size.run) {
      const int64_t channels = std::min(size.run, size.channels - first);
      const int64_t start = first * size.taps * width;
      for (int64_t tap = 0; tap < size.taps; ++tap) {
        simd.activate({}, {channels, width}, {by_channel + start + tap * width, size.taps * width},
                      {out + filter * depth + start + tap * channels * width, width});
      }
    }
  }
}

void pack_depthwise(const SimdTarget& simd, const float* filters, int64_t channels, int64_t taps,
                    float* out) {
  for (int64_t channel = 0; channel < channels; channel += simd.lanes) {
    const StridedMatrix vector{filters + channel * taps, taps, std::min(simd.lanes, channels - channel), 1,
                               taps};
    pack_panel(simd, vector, simd.lanes, out + channel * taps);
  }
}

}  // namespace plait::kernels
