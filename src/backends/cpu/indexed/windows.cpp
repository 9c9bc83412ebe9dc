// Operators between an image and its windows that go plane by plane: MaxPool with indices, MaxUnpool and
// Col2Im.
#include <cmath>
#include <cstring>

#include "backends/common/slides.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/fold.hpp"
#include "ops/nn/pool.hpp"

namespace plait::cpu {
namespace {

/// Of a window in a plane: the offset of its first NaN, or else of its first largest value; -1 if it is
/// empty.
int64_t find_maximum(const float* plane, const Slides& slides, int64_t y, kernels::TapRange rows, int64_t x) {
  const kernels::Slide &height = slides.height, &width = slides.width;
  const kernels::TapRange columns = width.taps_inside(x);
  if (rows.count() == 0 || columns.count() == 0) return -1;
  int64_t found = height.source(y, rows.first) * width.input + width.source(x, columns.first);
  float best = plane[found];
  for (int64_t row = rows.first; row < rows.last; ++row) {
    int64_t offset = height.source(y, row) * width.input + width.source(x, columns.first);
    for (int64_t left = columns.count(); left > 0; --left, offset += width.dilation) {
      const float value = plane[offset];
      if (std::isnan(value)) [[unlikely]]
        return offset;
      // A mask rather than a branch, since values follow no pattern.
      found += (offset - found) & -static_cast<int64_t>(value > best);
      best = std::max(best, value);
    }
  }
  return found;
}

bool lower_indexed_pool(Lowering& lowering, const Pooling& op) {
  const Shape shape = lowering.input(0).shape;
  if (shape.size() > 4 || element_count(shape) == 0) return false;
  const Slides slides(op.window, shape, op.window.kernel);
  const std::array at{dense_input(lowering, 0).address, dense_output(lowering, 0).address,
                      dense_output(lowering, 1).address};
  lowering.emit(
      "pool.indices", 0,
      [slides, at, planes = shape[0] * shape[1], by_columns = op.column_major_indices](const Frame& frame) {
        const kernels::Slide &height = slides.height, &width = slides.width;
        kernels::for_runs(
            frame.parallel, planes * height.output, width.output * slides.cells(),
            [&](int64_t first, int64_t count, std::byte*) {
              for (int64_t line = first; line < first + count; ++line) {
                const int64_t start = line / height.output * height.input * width.input,
                              y = line % height.output;
                const float* const plane = frame.at(at[0]) + start;
                float* const values = frame.at(at[1]) + line * width.output;
                int64_t* const indices = frame.at<int64_t>(at[2]) + line * width.output;
                const kernels::TapRange rows = height.taps_inside(y);
                for (int64_t x = 0, cells = slides.cells(); x < width.output; ++x) {
                  if (cells > Slides::ordinary_cells) checkpoint(cells);
                  const int64_t found = find_maximum(plane, slides, y, rows, x);
                  values[x] = found < 0 ? -std::numeric_limits<float>::infinity() : plane[found];
                  indices[x] =
                      found < 0
                          ? found
                          : start + (by_columns ? found % width.input * height.input + found / width.input
                                                : found);
                }
              }
            });
      });
  return true;
}

bool lower_unpool(Lowering& lowering) {
  if (lowering.facts()[1]->type != DataType::int64) return false;
  const Place x = dense_input(lowering, 0), indices = dense_input(lowering, 1), out = dense_output(lowering);
  lowering.copy(scalar(lowering, out.type, 0).broadcast_to(out.shape), out);
  lowering.emit("scatter", 0, [x, out, from = indices.address](const Frame& frame) {
    const float* const values = frame.at(x.address);
    const auto* const places = frame.at<int64_t>(from);
    float* const to = frame.at(out.address);
    const uint64_t size = out.size();
    kernels::for_runs(Parallel::alone(nullptr), x.size(), 1, [&](int64_t first, int64_t count, std::byte*) {
      for (int64_t i = first; i < first + count; ++i) {
        require(static_cast<uint64_t>(places[i]) < size, "index {} is out of range for the shape {}",
                places[i], out.shape);
        to[places[i]] = values[i];
      }
    });
  });
  return true;
}

/// Adds what one tap of every window holds to the pixels under it.
void add_tap(const Slides& slides, int64_t row, int64_t column, const float* in, float* plane) {
  const kernels::Slide &height = slides.height, &width = slides.width;
  const auto [first, last] = width.positions_reaching(column, width.output, width.input);
  const auto [top, bottom] = height.positions_reaching(row, height.output, height.input);
  for (int64_t y = top; y < bottom && first < last; ++y) {
    float* const to = plane + height.source(y, row) * width.input + width.source(first, column);
    const float* const from = in + y * width.output + first;
    int64_t i = 0;
    for (; width.stride == 1 && i + 4 <= last - first; i += 4) {
      float sums[4];
      for (int64_t k = 0; k < 4; ++k) sums[k] = to[i + k] + from[i + k];
      std::memcpy(to + i, sums, sizeof sums);
    }
    for (; i < last - first; ++i) to[i * width.stride] += from[i];
  }
}

bool lower_columns_to_image(Lowering& lowering, const ColumnsToImage& op) {
  const Shape shape = lowering.output_shape();
  const std::vector<int64_t> kernel = lowering.facts()[2]->known_integers().value();
  if (shape.size() > 4 || product(lowering.facts()[0]->shape).is(0)) return false;
  const Slides slides(op.window, shape, std::span(kernel));
  const Place x = dense_input(lowering, 0);
  lowering.emit("col2im", 0,
                [slides, planes = shape[0] * shape[1], from = x.address,
                 to = dense_output(lowering).address](const Frame& frame) {
                  const kernels::Slide &height = slides.height, &width = slides.width;
                  const int64_t taps = height.kernel * width.kernel, positions = height.output * width.output,
                                pixels = height.input * width.input;
                  kernels::for_runs(frame.parallel, planes, taps * positions,
                                    [&](int64_t first, int64_t count, std::byte*) {
                                      std::fill_n(frame.at(to) + first * pixels, count * pixels, 0.0F);
                                      for (int64_t row = first * taps; row < (first + count) * taps; ++row) {
                                        checkpoint(positions);
                                        add_tap(slides, row % taps / width.kernel, row % width.kernel,
                                                frame.at(from) + row * positions,
                                                frame.at(to) + row / taps * pixels);
                                      }
                                    });
                });
  return true;
}

}  // namespace

KernelPtr compile_plane_windows(const Node& node, const Context& /*context*/) {
  if (const auto* op = node.op->as<Pooling>(); op != nullptr && node.outputs.size() > 1)
    return make_kernel([op](Lowering& lowering) { return lower_indexed_pool(lowering, *op); });
  if (const auto* op = node.op->as<ColumnsToImage>())
    return make_kernel([op](Lowering& lowering) { return lower_columns_to_image(lowering, *op); });
  return node.op->as<MaxUnpool>() != nullptr ? make_kernel(&lower_unpool) : nullptr;
}

}  // namespace plait::cpu
