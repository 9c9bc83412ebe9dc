// Operators that read a channels-last image between its pixels: GridSample, RoiAlign and DeformConv's
// columns.
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/product.hpp"
#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/fold.hpp"
#include "ops/nn/grid.hpp"
#include "ops/nn/roi.hpp"

namespace plait::cpu {
namespace {

/// Collects the weighted pixels of one result at a time.
class Blender {
 public:
  Blender(const kernels::SimdTarget& simd, int64_t channels, bool takes_largest = false)
      : simd_(simd),
        job_{.channels = channels, .pixels = pixels_, .weights = weights_, .takes_largest = takes_largest} {}
  Blender(const Blender&) = delete;
  Blender& operator=(const Blender&) = delete;

  void begin(float* out) { job_.out = out, job_.continues = false; }
  void add(const float* pixel, double weight) {
    if (job_.count == most_pixels) {
      checkpoint(most_pixels * job_.channels);
      finish();
    }
    pixels_[job_.count] = pixel;
    weights_[job_.count++] = static_cast<float>(weight);
  }
  /// Every combination of the taps along the axes from `axis` on, unless it lies outside.
  void add_taps(const Place& images, const float* corner, const Taps* taps, double weight, size_t axis = 2) {
    const Taps& along = taps[axis - 2];
    for (int64_t i = 0; i < along.count; ++i) {
      if (static_cast<uint64_t>(along.indices[i]) >= static_cast<uint64_t>(images.shape[axis])) continue;
      const float* const next = corner + along.indices[i] * images.strides[axis];
      axis + 1 == images.rank() ? add(next, weight * along.weights[i])
                                : add_taps(images, next, taps, weight * along.weights[i], axis + 1);
    }
  }
  /// The same for linear taps at a position of a two-dimensional image, which is faster if all four lie
  /// inside.
  bool add_inner_point(const Place& images, const float* corner, double y, double x, double weight) {
    if (!(y >= 0 && x >= 0 && y < static_cast<double>(images.shape[2] - 1) &&
          x < static_cast<double>(images.shape[3] - 1)))
      return false;
    const auto row = static_cast<int64_t>(y), column = static_cast<int64_t>(x);
    const double lower = weight * (y - static_cast<double>(row)), upper = weight - lower,
                 right = x - static_cast<double>(column);
    const float* const first = corner + row * images.strides[2] + column * images.strides[3];
    add(first, upper * (1 - right));
    add(first + images.strides[3], upper * right);
    add(first + images.strides[2], lower * (1 - right));
    add(first + images.strides[2] + images.strides[3], lower * right);
    return true;
  }
  void finish() {
    simd_.blend(job_);
    job_.count = 0, job_.continues = true;
  }

 private:
  static constexpr int64_t most_pixels = 64;

  const kernels::SimdTarget& simd_;
  const float* pixels_[most_pixels];
  float weights_[most_pixels];
  kernels::BlendedPixels job_;
};

/// Finding a point's taps takes as long as blending about so many channels.
constexpr int64_t tap_cost = 32;

Place images_of(Lowering& lowering) {
  return lowering.input(0, channels_last(lowering.facts()[0]->rank()), Spacing::rows);
}
RowsAt pixels_out(Lowering& lowering) {
  const Order order = channels_last(lowering.output_shape().size());
  return {lowering.output(0, order, Spacing::rows), order};
}

bool lower_grid_sample(Lowering& lowering, const kernels::SimdTarget& simd, const GridSample& op) {
  const Place x = images_of(lowering), grid = dense_input(lowering, 1);
  const int64_t rank = grid.shape.back(), points = grid.size() / rank;
  lowering.emit(
      "grid_sample", 0,
      [&simd, &op, x, rank, points, grid = grid.address, out = pixels_out(lowering)](const Frame& frame) {
        const int64_t samples = points / x.shape[0];
        kernels::for_runs(
            frame.parallel, points, x.shape[1] + tap_cost, [&](int64_t first, int64_t count, std::byte*) {
              Blender blender(simd, x.shape[1]);
              Taps taps[max_rank];
              for (int64_t point = first, image = first / samples; point < first + count; ++point) {
                const auto position = [&](int64_t axis) {
                  return op.position_of<float>(frame.at(grid)[(point + 1) * rank - 1 - axis],
                                               x.shape[2 + axis]);
                };
                if (point == (image + 1) * samples) ++image;
                const float* const corner = frame.at(x.address) + image * x.strides[0];
                blender.begin(out.in(frame).at(point).data);
                if (rank != 2 || op.mode != GridSample::Mode::linear ||
                    !blender.add_inner_point(x, corner, position(0), position(1), 1)) {
                  for (int64_t axis = 0; axis < rank; ++axis)
                    taps[axis] = op.taps_at(position(axis), x.shape[2 + axis]);
                  blender.add_taps(x, corner, taps, 1);
                }
                blender.finish();
              }
            });
      });
  return true;
}

struct RoiAlignStep {
  void pool_bin(const Frame& frame, Blender& blender, const float* image, const RoiAlign::Samples& rows,
                const RoiAlign::Samples& columns) const {
    const double share =
        op->averages ? 1 / (static_cast<double>(rows.count) * static_cast<double>(columns.count)) : 1;
    bool has_zero = rows.count == 0 || columns.count == 0;
    Ticker ticker;
    for (int64_t row = 0; row < rows.count && columns.count > 0; ++row) {
      Taps taps[2] = {rows.taps(row, x.shape[2])};
      for (int64_t column = 0; column < columns.count; ++column, ticker.tick()) {
        taps[1] = columns.taps(column, x.shape[3]);
        has_zero = has_zero || taps[0].count == 0 || taps[1].count == 0;
        blender.add_taps(x, image, taps, share);
      }
    }
    if (has_zero && !op->averages) blender.add(frame.at(zeros), 0);
    blender.finish();
  }

  void operator()(const Frame& frame) const {
    const TensorView regions{DataType::float32, {count, 4}, frame.at(boxes)};
    const TensorView images{index_type, {count}, frame.at<std::byte>(indices)};
    kernels::for_runs(
        frame.parallel, count * op->bins[0], 4 * op->bins[1] * (x.shape[1] + tap_cost),
        [&](int64_t first, int64_t lines, std::byte*) {
          Blender blender(*simd, x.shape[1], !op->averages);
          for (int64_t line = first; line < first + lines; ++line) {
            const int64_t box = line / op->bins[0],
                          image = op->checked_image(box, read<int64_t>(images, box), x.shape[0]);
            const RoiAlign::Samples rows = op->samples_of<float>(regions, box, {line % op->bins[0], 0}, 0);
            for (int64_t bin = 0; bin < op->bins[1]; ++bin) {
              blender.begin(out.in(frame).at(line * op->bins[1] + bin).data);
              pool_bin(frame, blender, frame.at(x.address) + image * x.strides[0], rows,
                       op->samples_of<float>(regions, box, {0, bin}, 1));
            }
          }
        });
  }

  const kernels::SimdTarget* simd;
  const RoiAlign* op;
  Place x;
  int64_t count;
  DataType index_type;
  Address boxes, indices, zeros;
  RowsAt out;
};

bool lower_roi_align(Lowering& lowering, const kernels::SimdTarget& simd, const RoiAlign& op) {
  const Place x = images_of(lowering), indices = dense_input(lowering, 2);
  const Place zeros = copied(lowering, scalar(lowering, x.type, 0).broadcast_to({x.shape[1]}), {0});
  lowering.emit("roi_align", 0,
                RoiAlignStep{&simd, &op, x, indices.size(), indices.type, dense_input(lowering, 1).address,
                             indices.address, zeros.address, pixels_out(lowering)});
  return true;
}

bool lower_max_roi_pool(Lowering& lowering, const kernels::SimdTarget& simd, const MaxRoiPool& op) {
  const Place x = images_of(lowering), boxes = dense_input(lowering, 1);
  const int64_t pixel_stride = x.row_stride(channels_last(4)).value();
  lowering.emit("roi_pool", 0, [=, &simd, &op, out = pixels_out(lowering)](const Frame& frame) {
    const TensorView inputs[] = {{x.type, x.shape}, {boxes.type, boxes.shape, frame.at(boxes.address)}};
    const auto slide_over = [&](int64_t box, int64_t bin, int64_t axis) {
      const Line pixels = op.pixels_of<float>({inputs, {}}, box, {bin, bin}, axis);
      return kernels::Slide{.input = x.shape[2 + axis], .kernel = pixels.count, .pad_begin = -pixels.offset};
    };
    frame.parallel.for_each(boxes.shape[0] * op.bins[0], [&](int64_t line, std::byte*) {
      const int64_t box = line / op.bins[0],
                    image = op.checked_image(box, read<int64_t>(inputs[1], box * 5), x.shape[0]);
      kernels::WindowRow window{.height = slide_over(box, line % op.bins[0], 0),
                                .channels = x.shape[1],
                                .image = {frame.at(x.address) + image * x.strides[0], pixel_stride}};
      for (int64_t bin = 0; bin < op.bins[1]; ++bin) {
        window.width = slide_over(box, bin, 1);
        window.out = out.in(frame).at(line * op.bins[1] + bin);
        // An empty bin is 0, as its sum is.
        simd.pool(window, window.height.kernel * window.width.kernel == 0 ? kernels::Pooling::sum
                                                                          : kernels::Pooling::max);
      }
    });
  });
  return true;
}

bool lower_affine_grid(Lowering& lowering, const AffineGrid& op) {
  const Place out = dense_output(lowering);
  const int64_t rank = out.shape.back(), width = out.shape[rank];
  const Address across = lowering.temporary(DataType::float64, {width}, {0}).address;
  lowering.emit("affine_grid", 0, [=, &op, matrices = dense_input(lowering, 0).address](const Frame& frame) {
    auto* const coordinates = frame.at<double>(across);
    for (int64_t x = 0; x < width; ++x) coordinates[x] = op.coordinate_of(x, width);
    const int64_t lines = out.size() / width / rank;
    kernels::for_runs(frame.parallel, lines, width * rank, [&](int64_t first, int64_t count, std::byte*) {
      for (int64_t number = first * rank; number < (first + count) * rank; ++number) {
        const int64_t line = number / rank;
        const float* const row =
            frame.at(matrices) + (line / (lines / out.shape[0]) * rank + number % rank) * (rank + 1);
        double start = row[rank];
        for (int64_t axis = 1, rest = line; axis < rank; rest /= out.shape[rank - axis++])
          start += row[axis] * op.coordinate_of(rest % out.shape[rank - axis], out.shape[rank - axis]);
        float* const to = frame.at(out.address) + line * width * rank + number % rank;
        const double slope = row[0];
        for (int64_t x = 0; x < width; ++x) to[x * rank] = static_cast<float>(start + slope * coordinates[x]);
      }
    });
  });
  return true;
}

/// The columns lie as [image][position][channel][tap], which is a transposed matrix to the product.
bool lower_deformed_columns(Lowering& lowering, const kernels::SimdTarget& simd, const DeformedColumns& op) {
  const Place x = images_of(lowering);
  const Place out = lowering.output(0, {0, 3, 1, 2}, Spacing::dense);
  PerAxis<WindowAxis> axes;
  int64_t tap_count = 1;
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    axes.push_back(op.window.resolve(axis - 2, x.shape[axis], lowering.facts()[1]->shape[axis].value()));
    tap_count *= axes.back().kernel;
  }
  const int64_t positions = out.shape[3], channels = x.shape[1], rank = std::ssize(axes);
  const Address offsets = dense_input(lowering, 2).address,
                mask = lowering.has(3) ? dense_input(lowering, 3).address : Address();
  lowering.reserve_scratch(tap_count * channels * sizeof(float));
  const auto sample = [=, &op](const Frame& frame, Blender& blender, int64_t point, float* by_tap) {
    const int64_t image = point / positions, position = point % positions,
                  share = channels / op.offset_groups;
    int64_t origins[max_rank], tap[max_rank] = {};
    for (int64_t axis = rank, rest = position; axis-- > 0; rest /= axes[axis].output)
      origins[axis] = rest % axes[axis].output * axes[axis].stride - axes[axis].pad_begin;
    Taps taps[max_rank];
    for (int64_t number = 0; number < tap_count; ++number) {
      for (int64_t group = 0; group < op.offset_groups; ++group) {
        const int64_t row = (image * op.offset_groups + group) * tap_count + number;
        const auto moved = [&](int64_t axis) {
          return static_cast<double>(origins[axis] + tap[axis] * axes[axis].dilation) +
                 frame.at(offsets)[(row * rank + axis) * positions + position];
        };
        const float* const corner = frame.at(x.address) + image * x.strides[0] + group * share;
        const float weight = mask ? frame.at(mask)[row * positions + position] : 1;
        blender.begin(by_tap + number * channels + group * share);
        if (rank != 2 || !blender.add_inner_point(x, corner, moved(0), moved(1), weight)) {
          for (int64_t axis = 0; axis < rank; ++axis) taps[axis] = Taps::linear(moved(axis));
          blender.add_taps(x, corner, taps, weight);
        }
        blender.finish();
      }
      for (int64_t axis = rank - 1; axis >= 0; --axis) {
        tap[axis] = tap[axis] + 1 < axes[axis].kernel ? tap[axis] + 1 : 0;
        if (tap[axis] > 0) break;
      }
    }
  };
  lowering.emit("deform", 0, [=, &simd, &op, to = out.address, images = x.shape[0]](const Frame& frame) {
    kernels::for_runs(frame.parallel, images * positions, tap_count * (channels + tap_cost),
                      [&](int64_t first, int64_t count, std::byte* scratch) {
                        Blender blender(simd, channels / op.offset_groups);
                        auto* const by_tap = reinterpret_cast<float*>(scratch);
                        for (int64_t point = first; point < first + count; ++point) {
                          sample(frame, blender, point, by_tap);
                          simd.transpose({tap_count, channels}, {by_tap, channels},
                                         {frame.at(to) + point * channels * tap_count, tap_count});
                        }
                      });
  });
  return true;
}

}  // namespace

KernelPtr compile_sampling(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const auto* op = node.op->as<GridSample>();
      op != nullptr && node.input(1)->fact.type == DataType::float32)
    return make_kernel([&simd, op](Lowering& lowering) { return lower_grid_sample(lowering, simd, *op); });
  if (const auto* op = node.op->as<RoiAlign>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_roi_align(lowering, simd, *op); });
  if (const auto* op = node.op->as<MaxRoiPool>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_max_roi_pool(lowering, simd, *op); });
  if (const auto* op = node.op->as<AffineGrid>())
    return make_kernel([op](Lowering& lowering) { return lower_affine_grid(lowering, *op); });
  if (const auto* op = node.op->as<DeformedColumns>())
    return make_kernel(
        [&simd, op](Lowering& lowering) { return lower_deformed_columns(lowering, simd, *op); });
  return nullptr;
}

}  // namespace plait::cpu
