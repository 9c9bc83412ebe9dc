// Pooling regions of interest to a fixed size. Their geometry is rounded as float32 arithmetic would round
// it, unless the boxes are float64, since it decides which pixels and how many samples a bin takes.
#pragma once

#include "graph/op.hpp"
#include "ops/support/taps.hpp"

namespace plait {

/// Inputs: x [N, C, H, W], and the boxes, whose last four columns are x1, y1, x2, y2.
struct RoiPooling : Op {
  using Bin = std::array<int64_t, 2>;

  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_boxes(const Inference& node, int64_t columns) const;

  static int64_t checked_image(int64_t box, int64_t image, int64_t images);

  /// A box's first and last position along the height (0) or the width (1), in pixels of x.
  template <class Real>
  std::array<Real, 2> extent(const TensorView& boxes, int64_t box, int64_t axis) const;

  /// Calls `pool(box, bin, channels, values)` to fill `values` for a block of the channels of one bin.
  template <class ImageOf, class Pool>
  void for_each_bin(const Arguments& node, const ImageOf& image_of, const Pool& pool) const;

  std::array<int64_t, 2> bins{1, 1};
  float scale = 1;
};

/// A third input gives each box's image.
struct RoiAlign final : RoiPooling {
  /// The positions at which a bin is sampled along one axis.
  struct Samples {
    /// A sample up to a pixel beyond the image takes the nearest pixel; further out it has no weight.
    Taps taps(int64_t number, int64_t size) const {
      const double position = start + (static_cast<double>(number) + 0.5) * step;
      if (size == 0 || position < -1 || position > static_cast<double>(size)) return {};
      Taps result = Taps::linear(std::clamp(position, 0.0, static_cast<double>(size - 1)));
      result.indices[1] = std::min(result.indices[1], size - 1);
      return result;
    }

    double start, step;
    int64_t count;
  };

  PLAIT_OP_RULES;

  template <class Real>
  Samples samples_of(const TensorView& boxes, int64_t box, const Bin& bin, int64_t axis) const;

  /// ONNX's maximum is over the weighted pixels of all samples, not over their interpolated values.
  void take_in(const TensorView& x, Line planes, const Taps& down, const Taps& across,
               WideBlock<double>& results) const;

  int64_t ratio = 0;  ///< samples along each side of a bin, or 0 for about one per pixel
  bool averages = true, half_pixel = true;
};

/// The boxes' first column gives their images.
struct MaxRoiPool final : RoiPooling {
  PLAIT_OP_RULES;

  template <class Real>
  Line pixels_of(const Arguments& node, int64_t box, const Bin& bin, int64_t axis) const;
};

}  // namespace plait
