#include "ops/nn/grid.hpp"

#include <cmath>

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/taps.hpp"

namespace plait {
namespace {

OpPtr parse_grid_sample(Attributes& attributes) {
  GridSample op;
  op.mode = attributes.take_choice<GridSample::Mode>("mode", {"linear", "nearest", "cubic"});
  op.padding = attributes.take_choice<GridSample::Padding>("padding_mode", {"zeros", "border", "reflection"});
  op.align_corners = attributes.take_flag("align_corners");
  return make_op(op);
}

OpPtr parse_affine_grid(Attributes& attributes) {
  AffineGrid op;
  op.align_corners = attributes.take_flag("align_corners");
  return make_op(op);
}

constexpr OpEntry grid_entries[] = {{"GridSample", parse_grid_sample, 2, 2},
                                    {"AffineGrid", parse_affine_grid, 2, 2}};

}  // namespace

extern constinit const OpTable grid_ops{grid_entries};

std::string_view GridSample::name() const { return "GridSample"; }

void GridSample::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::any, 1);
  require_types(node, 1, types::floats);
}

void GridSample::infer_shapes(const Inference& node) const {
  const Fact &x = node.input(0), &grid = node.input(1);
  require_rank_at_least(x, 3, "the input");
  require(grid.rank() == x.rank() && may_equal(grid.shape[0], x.shape[0]) &&
              may_equal(grid.shape.back(), std::ssize(x.shape) - 2),
          "the grid has shape {}, which does not suit an input of shape {}", grid.shape, x.shape);
  Dims shape = grid.shape;
  shape.pop_back();
  shape.insert(1, x.shape[1]);
  const Dim samples = product(shape);
  require(!product(x.shape.slice(2, x.rank())).is(0) || !samples.is_constant() || samples.is(0),
          "the input {} has no pixel to sample", x.shape);
  node.output().set_shape(shape);
}

int64_t GridSample::padded(int64_t index, int64_t size) const {
  if (index >= 0 && index < size) return index;
  if (padding == Padding::zeros) return -1;
  if (padding == Padding::border || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  // The mirror stands on the last pixel's centre, or on its edge.
  const int64_t period = align_corners ? 2 * (size - 1) : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - (align_corners ? 0 : 1);
}

Taps GridSample::taps_at(double position, int64_t size) const {
  Taps taps = mode == Mode::nearest  ? Taps::nearest(position)
              : mode == Mode::linear ? Taps::linear(position)
                                     : Taps::cubic(position);
  for (int64_t i = 0; i < taps.count; ++i) taps.indices[i] = padded(taps.indices[i], size);
  return taps;
}

void GridSample::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &grid = node.input(1), &y = node.output();
  const Shape image = x.shape.slice(2, x.rank());
  const int64_t channels = x.shape[1], pixels = element_count(image), rank = std::ssize(image);
  const int64_t samples = element_count(y.shape.slice(2, y.rank()));
  PerAxis<Taps> taps(rank);
  for (int64_t point = 0; point < x.shape[0] * samples; ++point) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto coordinate = read<double>(grid, (point + 1) * rank - 1 - axis);
      taps[axis] = taps_at(grid.type == DataType::float64 ? position_of<double>(coordinate, image[axis])
                                                          : position_of<float>(coordinate, image[axis]),
                           image[axis]);
    }
    const int64_t plane = point / samples * channels;
    interpolate(x, {plane * pixels, pixels, channels}, image, taps, y,
                {plane * samples + point % samples, samples, channels});
  }
}

std::string_view AffineGrid::name() const { return "AffineGrid"; }

InputUse AffineGrid::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void AffineGrid::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats, 1);
  require_types(node, 1, types::indices);
}

void AffineGrid::infer_shapes(const Inference& node) const {
  const Fact& theta = node.input(0);
  require_rank(theta, 3, "theta");
  require_rank(node.input(1), 1, "the list of sizes");
  const Integers list(node.input(1));
  if (!list) return;
  Dims shape = list.sizes();
  const int64_t rank = std::ssize(shape) - 2;
  require(rank == 2 || rank == 3, "the sizes are {}; expected 4 or 5 of them", shape);
  require(may_equal(theta.shape[0], shape[0]) && may_equal(theta.shape[1], rank) &&
              may_equal(theta.shape[2], rank + 1),
          "theta has shape {}; expected [{}, {}, {}]", theta.shape, shape[0], rank, rank + 1);
  shape.erase(1);
  shape.push_back(rank);
  node.output().set_shape(shape);
}

double AffineGrid::coordinate_of(int64_t index, int64_t size) const {
  if (size == 1) return 0;
  return static_cast<double>(2 * index + 1 - size) / static_cast<double>(align_corners ? size - 1 : size);
}

void AffineGrid::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  const int64_t rank = y.shape.back();
  Shape index(y.rank(), 0);
  int64_t offset = 0;
  do {
    std::array<double, 4> row{};
    load(node.input(0), {(index[0] * rank + index.back()) * (rank + 1), 1, rank + 1}, row.data());
    double sum = row[rank];
    for (int64_t i = 0; i < rank; ++i) sum += row[i] * coordinate_of(index[rank - i], y.shape[rank - i]);
    write(y, offset++, sum);
  } while (advance(index, y.shape));
}

}  // namespace plait
