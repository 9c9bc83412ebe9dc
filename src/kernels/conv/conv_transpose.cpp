#include "kernels/conv/conv_transpose.hpp"

#include <cstring>

#include "base/checked.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

/// Rows shorter than this go faster through a plain loop than through a partial vector each.
constexpr int64_t few_filters = 4;

}  // namespace

void pack_transposed_filters(const SimdTarget& simd, const float* filters, int64_t groups, FilterSize size,
                             float* out) {
  const int64_t columns = size.taps * size.filters;
  std::vector<float> by_tap(size.channels * columns);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t channel = 0; channel < size.channels; ++channel) {
      simd.transpose({size.filters, size.taps},
                     {filters + (group * size.channels + channel) * columns, size.taps},
                     {by_tap.data() + channel * columns, size.filters});
    }
    pack_panels(simd, {by_tap.data(), size.channels, columns, columns, 1},
                out + group * packed_size(simd, size.channels, columns));
  }
}

TransposedConv::TransposedConv(const Machine& machine, const ConvSize& size)
    : simd_(machine.simd),
      size_(size),
      product_(machine, {.groups = size.groups,
                         .rows = size.images * size.height.input * size.width.input,
                         .columns = size.taps() * size.filters,
                         .depth = size.channels}) {}

int64_t TransposedConv::shared_floats() const {
  return checked_multiply(product_.size().rows, size_.groups * product_.size().columns);
}

void TransposedConv::add(Extent extent, ConstRows in, Rows out) const {
  if (extent.columns >= few_filters)
    return simd_->elementwise({.extent = extent, .a = {out}, .b = {in}, .out = out});
  for (int64_t column = 0; column < extent.columns; ++column) {
    for (int64_t row = 0; row < extent.rows; ++row)
      out.data[row * out.stride + column] += in.data[row * in.stride + column];
  }
}

void TransposedConv::sum_piece(const Piece& piece, const ConvOperands& operands,
                               ConstRows contributions) const {
  const Slide& height = size_.height;
  const Slide& width = size_.width;
  const Rows line = operands.out.at((piece.image * height.output + piece.y) * width.output);
  const Extent extent{piece.last - piece.first, size_.groups * size_.filters};
  const Rows out = line.at(piece.first);
  if (extent.columns == 1 && out.stride == 1) {
    std::fill_n(out.data, extent.rows, *operands.epilogue.bias);
  } else {
    simd_->activate({}, extent, {operands.epilogue.bias, 0}, out);
  }

  for (int64_t row = 0; row < height.kernel; ++row) {
    const int64_t spread = piece.y - height.source(0, row);
    if (spread % height.stride != 0 || !height.contains(spread / height.stride)) continue;
    const ConstRows in =
        contributions.at((piece.image * height.input + spread / height.stride) * width.input);
    for (int64_t column = 0; column < width.kernel; ++column) {
      const auto first_reaching = [&](int64_t x) {
        return std::clamp<int64_t>(ceil_div(x - width.source(0, column), width.stride), 0, width.input);
      };
      const int64_t first = first_reaching(piece.first), count = first_reaching(piece.last) - first;
      for (int64_t group = 0; group < size_.groups && count > 0; ++group) {
        const int64_t tap = group * size_.taps() + row * width.kernel + column;
        add({count, size_.filters}, in.at(first, tap * size_.filters),
            {line.at(width.source(first, column), group * size_.filters).data, width.stride * line.stride});
      }
    }
  }
  if (operands.epilogue.activation) simd_->activate(operands.epilogue.activation, extent, out, out);
}

void TransposedConv::run(const Parallel& parallel, const ConvOperands& operands, float* shared) const {
  const int64_t columns = product_.size().columns;
  const Rows contributions{shared, size_.groups * columns};
  product_.run(parallel, [&](int64_t group, int64_t row) {
    return Operands{
        {operands.in.at(row, group * size_.channels)},
        static_cast<const float*>(operands.weights) + group * packed_size(*simd_, size_.channels, columns),
        contributions.at(row, group * columns)};
  });

  // A piece stays in L1 while its taps are added.
  const int64_t filters = size_.groups * size_.filters, width = size_.width.output;
  const int64_t pixels = even_share(width, task_elements / 2 / filters);
  const int64_t across = ceil_div(width, pixels);
  for_runs(parallel, size_.images * size_.height.output * across, pixels * filters,
           [&](int64_t first, int64_t count, std::byte*) {
             for (int64_t index = first; index < first + count; ++index) {
               const int64_t line = index / across, x = index % across * pixels;
               sum_piece(
                   {line / size_.height.output, line % size_.height.output, x, std::min(x + pixels, width)},
                   operands, contributions);
             }
           });
}

}  // namespace plait::kernels
