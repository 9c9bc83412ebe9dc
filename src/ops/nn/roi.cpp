#include "ops/nn/roi.hpp"

#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/taps.hpp"
#include "ops/support/window.hpp"

namespace plait {
namespace {

int64_t take_count(Attributes& attributes, std::string_view name, int64_t least) {
  const auto count = attributes.take_or(name, least);
  require(count >= least && count <= INT32_MAX, "attribute '{}' is {}; expected {} to {}", name, count, least,
          INT32_MAX);
  return count;
}

OpPtr parse_roi_align(Attributes& attributes) {
  RoiAlign op;
  op.bins = {take_count(attributes, "output_height", 1), take_count(attributes, "output_width", 1)};
  op.scale = attributes.take_or("spatial_scale", op.scale);
  op.ratio = take_count(attributes, "sampling_ratio", 0);
  op.averages = attributes.take_choice<int>("mode", {"avg", "max"}) == 0;
  op.half_pixel =
      attributes.take_choice<int>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return make_op(op);
}

OpPtr parse_max_roi_pool(Attributes& attributes) {
  const Shape bins = Window::take_sizes(attributes, "pooled_shape", 1);
  require(bins.size() == 2, "attribute 'pooled_shape' is {}; expected a height and a width", bins);
  MaxRoiPool op;
  op.bins = {bins[0], bins[1]};
  op.scale = attributes.take_or("spatial_scale", op.scale);
  return make_op(op);
}

constexpr OpEntry roi_entries[] = {{"RoiAlign", parse_roi_align, 3, 3},
                                   {"MaxRoiPool", parse_max_roi_pool, 2, 2}};

}  // namespace

extern constinit const OpTable roi_ops{roi_entries};

int64_t RoiPooling::checked_image(int64_t box, int64_t image, int64_t images) {
  require(image >= 0 && image < images, "region {} is in image {}, but the batch has {}", box, image, images);
  return image;
}

void RoiPooling::infer_boxes(const Inference& node, int64_t columns) const {
  const Fact &x = node.input(0), &boxes = node.input(1);
  require_rank(x, 4, "the input");
  require(boxes.rank() == 2 && may_equal(boxes.shape[1], columns),
          "the regions have shape {}; expected [regions, {}]", boxes.shape, columns);
  node.output().set_shape({boxes.shape[0], x.shape[1], bins[0], bins[1]});
}

template <class Real>
std::array<Real, 2> RoiPooling::extent(const TensorView& boxes, int64_t box, int64_t axis) const {
  std::array<Real, 2> ends{};
  for (int64_t end = 0; end < 2; ++end) {
    const auto given = read<double>(boxes, (box + 1) * boxes.shape[1] - 3 - axis + 2 * end);
    require(std::fabs(given * scale) < 0x1p30, "region {} has the coordinate {}", box, given);
    ends[end] = static_cast<Real>(given) * scale;
  }
  return ends;
}

template <class ImageOf, class Pool>
void RoiPooling::for_each_bin(const Arguments& node, const ImageOf& image_of, const Pool& pool) const {
  const TensorView &x = node.input(0), &y = node.output();
  const int64_t channels = x.shape[1], pixels = x.shape[2] * x.shape[3], count = bins[0] * bins[1];
  WideBlock<double> values;
  for (int64_t box = 0; box < y.shape[0]; ++box) {
    const int64_t image = checked_image(box, image_of(box), x.shape[0]);
    const Line planes{image * channels * pixels, pixels, channels};
    for (int64_t bin = 0; bin < count; ++bin) {
      for (int64_t first = 0; first < channels; first += block_size) {
        pool(box, std::array{bin / bins[1], bin % bins[1]}, planes.block(first), values);
        store(y, Line{box * channels * count + bin, count, channels}.block(first), values.data());
      }
    }
  }
}

std::string_view RoiAlign::name() const { return "RoiAlign"; }

void RoiAlign::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats, 2);
  require_types(node, 2, types::indices);
}

void RoiAlign::infer_shapes(const Inference& node) const {
  infer_boxes(node, 4);
  const Fact& images = node.input(2);
  require(images.rank() == 1 && may_equal(images.shape[0], node.input(1).shape[0]),
          "the batch indices have shape {}; expected [{}]", images.shape, node.input(1).shape[0]);
}

template <class Real>
RoiAlign::Samples RoiAlign::samples_of(const TensorView& boxes, int64_t box, const Bin& bin,
                                       int64_t axis) const {
  auto [start, end] = extent<Real>(boxes, box, axis);
  if (half_pixel) start -= 0.5F, end -= 0.5F;
  const Real length = half_pixel ? end - start : std::max<Real>(end - start, 1);
  const double size = length / static_cast<Real>(bins[axis]);
  const double count = ratio > 0 ? static_cast<double>(ratio) : std::max(std::ceil(size), 0.0);
  return {start + static_cast<double>(bin[axis]) * size, size / count, static_cast<int64_t>(count)};
}

void RoiAlign::take_in(const TensorView& x, Line planes, const Taps& down, const Taps& across,
                       WideBlock<double>& results) const {
  checkpoint(1);
  WideBlock<double> values;
  for (int64_t tap = 0; tap < 4; ++tap) {
    if (down.count == 0 || across.count == 0) {
      std::fill_n(values.begin(), planes.count, 0);
    } else {
      load(x, planes.moved(down.indices[tap / 2] * x.shape[3] + across.indices[tap % 2]), values.data());
    }
    const double weight = down.weights[tap / 2] * across.weights[tap % 2];
    for (int64_t i = 0; i < planes.count; ++i)
      results[i] = averages ? results[i] + weight * values[i] : larger(results[i], weight * values[i]);
  }
}

void RoiAlign::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &boxes = node.input(1);
  const auto image_of = [&](int64_t box) { return read<int64_t>(node.input(2), box); };
  for_each_bin(node, image_of, [&](int64_t box, const Bin& bin, Line planes, WideBlock<double>& results) {
    const auto along = [&](int64_t axis) {
      return x.type == DataType::float64 ? samples_of<double>(boxes, box, bin, axis)
                                         : samples_of<float>(boxes, box, bin, axis);
    };
    const Samples rows = along(0), columns = along(1);
    const int64_t count = rows.count * columns.count;
    std::fill_n(results.begin(), planes.count, averages || count == 0 ? 0 : -HUGE_VAL);
    for (int64_t i = 0; i < count; ++i) {
      take_in(x, planes, rows.taps(i / columns.count, x.shape[2]),
              columns.taps(i % columns.count, x.shape[3]), results);
    }
    for (int64_t i = 0; averages && count > 0 && i < planes.count; ++i)
      results[i] /= static_cast<double>(count);
  });
}

std::string_view MaxRoiPool::name() const { return "MaxRoiPool"; }

void MaxRoiPool::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void MaxRoiPool::infer_shapes(const Inference& node) const { infer_boxes(node, 5); }

template <class Real>
Line MaxRoiPool::pixels_of(const Arguments& node, int64_t box, const Bin& bin, int64_t axis) const {
  const auto [first, last] = extent<Real>(node.input(1), box, axis);
  const Real size =
      std::max<Real>(std::round(last) - std::round(first) + 1, 1) / static_cast<Real>(bins[axis]);
  const auto inside = [&, origin = std::llround(first)](Real offset) {
    return std::clamp<int64_t>(origin + static_cast<int64_t>(offset), 0, node.input(0).shape[2 + axis]);
  };
  const int64_t start = inside(std::floor(static_cast<Real>(bin[axis]) * size));
  return {start, 1, inside(std::ceil(static_cast<Real>(bin[axis] + 1) * size)) - start};
}

void MaxRoiPool::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const auto image_of = [&](int64_t box) { return read<int64_t>(node.input(1), box * 5); };
  for_each_bin(node, image_of, [&](int64_t box, const Bin& bin, Line planes, WideBlock<double>& results) {
    const auto along = [&](int64_t axis) {
      return x.type == DataType::float64 ? pixels_of<double>(node, box, bin, axis)
                                         : pixels_of<float>(node, box, bin, axis);
    };
    const Line rows = along(0), columns = along(1);
    for (int64_t i = 0; i < planes.count; ++i) {
      double& peak = results[i] = rows.count * columns.count == 0 ? 0 : -HUGE_VAL;
      for (int64_t row = 0; row < rows.count; ++row) {
        for_each_value<double>(x, columns.moved(planes.at(i) + rows.at(row) * x.shape[3]),
                               [&](double value) { peak = larger(peak, value); });
      }
    }
  });
}

template RoiAlign::Samples RoiAlign::samples_of<float>(const TensorView&, int64_t, const Bin&, int64_t) const;
template Line MaxRoiPool::pixels_of<float>(const Arguments&, int64_t, const Bin&, int64_t) const;

}  // namespace plait
