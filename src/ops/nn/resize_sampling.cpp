// Resize's reference kernel: where each output falls in the input, and the weights of its neighbours.
#include <cmath>
#include <cstring>

#include "base/checkpoint.hpp"
#include "ops/nn/resize.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using Coordinates = Resize::Coordinates;

double input_coordinate(const Resize& op, const ResizeAxis& axis, int64_t position) {
  const auto x = static_cast<double>(position), input = static_cast<double>(axis.input),
             output = static_cast<double>(axis.output);
  const double exact_output = input * axis.numerator / axis.denominator;
  const auto unscaled = [&](double value) {
    const double result = value * axis.denominator / axis.numerator;
    // A scale such as 1/3 is inexact in float32; at the same precision, its multiples fall on whole pixels.
    return op.mode == Resize::Mode::nearest && result < 0x1p16 && axis.denominator == 1
               ? static_cast<float>(result)
               : result;
  };
  switch (op.coordinates) {
    case Coordinates::half_pixel:
      return unscaled(x + 0.5) - 0.5;
    case Coordinates::half_pixel_symmetric:
      return input / 2 * (1 - output / exact_output) + unscaled(x + 0.5) - 0.5;
    case Coordinates::pytorch_half_pixel:
      return axis.output > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case Coordinates::align_corners:
      return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::asymmetric:
      return unscaled(x);
    case Coordinates::tf_half_pixel_for_nn:
      return unscaled(x + 0.5);
    default:
      if (axis.output == 1) return (axis.crop_start + axis.crop_end) / 2 * (input - 1);
      return axis.crop_start * (input - 1) +
             x * (axis.crop_end - axis.crop_start) * (input - 1) / (output - 1);
  }
}

double rounded(Resize::Rounding rounding, const ResizeAxis& axis, double x) {
  if (rounding == Resize::Rounding::ceil_where_shrinking)
    return axis.numerator < axis.denominator ? std::ceil(x) : std::floor(x);
  if (rounding == Resize::Rounding::round_prefer_floor) return std::ceil(x - 0.5);
  if (rounding == Resize::Rounding::round_prefer_ceil) return std::floor(x + 0.5);
  return rounding == Resize::Rounding::floor ? std::floor(x) : std::ceil(x);
}

/// The inputs along one axis that one output is a weighted sum of. There are none if it is outside a crop.
class Filter {
 public:
  Filter() = default;
  Filter(const Resize& op, const ResizeAxis& axis, int64_t position) : op_(&op), size_(axis.input) {
    checkpoint(1);
    centre_ = axis.is_identity() ? static_cast<double>(position) : input_coordinate(op, axis, position);
    const bool inside = centre_ >= 0 && centre_ <= static_cast<double>(size_ - 1);
    if (op.coordinates == Coordinates::tf_crop_and_resize && !inside) return;
    if (op.mode == Resize::Mode::nearest || axis.is_identity()) {
      take_only(static_cast<int64_t>(rounded(op.rounding, axis, centre_)));
      return;
    }
    if (op.antialias) squeeze_ = std::min(axis.numerator / axis.denominator, 1.0);
    const double reach = (op.mode == Resize::Mode::linear ? 1 : 2) / squeeze_;
    first_ = static_cast<int64_t>(std::floor(centre_ - reach)) + 1;
    count_ = static_cast<int64_t>(std::ceil(centre_ + reach)) - first_;
    double total = 0;
    for (int64_t tap = 0; tap < count_; ++tap, checkpoint(1)) total += weight(tap);
    // With every neighbour excluded, the edge is all that there is to go by.
    if (total == 0) take_only(first_);
    norm_ = total == 0 ? 1 : 1 / total;
  }

  int64_t count() const { return count_; }
  /// Beyond the edges, the edge repeats.
  int64_t index(int64_t tap) const { return std::clamp<int64_t>(first_ + tap, 0, size_ - 1); }

  double weight(int64_t tap) const {
    if (tap >= count_ || (op_->exclude_outside && index(tap) != first_ + tap)) return 0;
    const double x = std::fabs(static_cast<double>(first_ + tap) - centre_) * squeeze_;
    if (op_->mode != Resize::Mode::cubic) return std::max(1 - x, 0.0) * norm_;
    const double a = op_->cubic_coefficient;
    if (x <= 1) return (((a + 2) * x - (a + 3)) * x * x + 1) * norm_;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) * norm_ : 0;
  }

 private:
  void take_only(int64_t position) {
    first_ = std::clamp<int64_t>(position, 0, size_ - 1);
    centre_ = static_cast<double>(first_);
    count_ = 1;
  }

  const Resize* op_ = nullptr;
  int64_t size_ = 0, first_ = 0, count_ = 0;
  double centre_ = 0, squeeze_ = 1, norm_ = 1;
};

/// A piece of one row of the output.
struct Piece {
  const TensorView &x, &y;
  const PerAxis<Filter>& outer;
  std::span<const Filter> columns;
  int64_t target;

  /// The offset of the input row that these taps of the outer axes read.
  int64_t source(const Shape& taps) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < outer.size(); ++axis)
      offset = offset * x.shape[axis] + outer[axis].index(taps[axis]);
    return offset * x.shape.back();
  }
};

void copy_nearest(const Piece& piece) {
  const int64_t source = piece.source(Shape(piece.outer.size(), 0));
  with_bits_type<false>(piece.y.type, [&]<class Bits>(Bits) {
    const Bits* const in = piece.x.as<const Bits>() + source;
    Bits* out = piece.y.as<Bits>() + piece.target;
    for (const Filter& column : piece.columns) std::memcpy(out++, in + column.index(0), sizeof(Bits));
  });
}

void interpolate(const Piece& piece) {
  Shape counts, taps(piece.outer.size(), 0);
  for (const Filter& axis : piece.outer) counts.push_back(axis.count());
  const size_t count = piece.columns.size();
  int64_t widest = 0;
  for (const Filter& column : piece.columns) widest = std::max(widest, column.count());

  WideBlock<double> sums{}, weights, values;
  WideBlock<int64_t> offsets;
  for (int64_t tap = 0; tap < widest; ++tap) {
    for (size_t i = 0; i < count; ++i) {
      weights[i] = piece.columns[i].weight(tap);
      // An infinite neighbour that has no weight must not make a NaN.
      offsets[i] = weights[i] == 0 ? -1 : piece.columns[i].index(tap);
    }
    do {
      double row_weight = 1;
      for (size_t axis = 0; axis < taps.size(); ++axis) row_weight *= piece.outer[axis].weight(taps[axis]);
      if (row_weight == 0) continue;
      load_scattered(piece.x, piece.source(taps), std::span(offsets).first(count), values.data());
      for (size_t i = 0; i < count; ++i) sums[i] += row_weight * weights[i] * values[i];
    } while (advance(taps, counts));
  }
  if (!is_floating(piece.y.type)) {
    for (size_t i = 0; i < count; ++i) sums[i] = std::nearbyint(sums[i]);
  }
  store(piece.y, {piece.target, 1, static_cast<int64_t>(count)}, sums.data());
}

void extrapolate(const Piece& piece, double value) {
  const bool outside = std::any_of(piece.outer.begin(), piece.outer.end(),
                                   [](const Filter& axis) { return axis.count() == 0; });
  for (int64_t i = 0; i < std::ssize(piece.columns); ++i) {
    if (outside || piece.columns[i].count() == 0) write(piece.y, piece.target + i, value);
  }
}

}  // namespace

Resize::Neighbours Resize::neighbours(const ResizeAxis& axis, int64_t position) const {
  const Filter taps(*this, axis, position);
  if (taps.index(0) == taps.index(taps.count() - 1)) return {taps.index(0), taps.index(0), 0};
  return {taps.index(0), taps.index(1), taps.weight(1)};
}

Resize::Weighting Resize::weighting(const ResizeAxis& axis, int64_t position) const {
  const Filter taps(*this, axis, position);
  Weighting result;
  for (int64_t tap = 0; tap < taps.count(); ++tap) {
    if (taps.weight(tap) == 0) continue;
    if (result.weights.empty()) result.first = taps.index(tap);
    result.weights.resize(taps.index(tap) - result.first + 1);
    result.weights.back() += taps.weight(tap);
  }
  return result;
}

void Resize::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const auto given = [&](size_t index) {
    return node.has(index) && node.input(index).size() > 0 ? node.input(index) : TensorView();
  };
  PerAxis<ResizeAxis> all = resolve(x.shape, given(2), given(3));
  const bool crops = coordinates == Coordinates::tf_crop_and_resize;
  const Axes resized = resized_axes(x.rank());
  for (size_t i = 0; crops && i < resized.size(); ++i) {
    all[resized[i]].crop_start = read<double>(node.input(1), i);
    all[resized[i]].crop_end = read<double>(node.input(1), resized.size() + i);
  }

  const Shape rows = y.shape.slice(0, y.rank() - 1);
  const int64_t width = y.shape.back();
  WideBlock<Filter> columns;
  PerAxis<Filter> outer(rows.size());
  for (int64_t first = 0; first < width; first += block_size) {
    const int64_t count = std::min(block_size, width - first);
    for (int64_t i = 0; i < count; ++i) columns[i] = Filter(*this, all.back(), first + i);
    Piece piece{x, y, outer, std::span(columns).first(count), first};
    Shape row(rows.size(), 0);
    do {
      for (size_t axis = 0; axis < rows.size(); ++axis) outer[axis] = Filter(*this, all[axis], row[axis]);
      (mode == Mode::nearest ? copy_nearest : interpolate)(piece);
      if (crops) extrapolate(piece, extrapolation_value);
      piece.target += width;
    } while (advance(row, rows));
  }
}

}  // namespace plait
