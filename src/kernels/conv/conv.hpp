// Two-dimensional convolution of channels-last images: direct, by Winograd's algorithm, and depthwise.
#pragma once

#include <optional>

#include "kernels/product/float_product.hpp"

namespace plait::kernels {

struct ConvSize {
  int64_t images = 1, groups = 1;
  int64_t channels = 0, filters = 0;  ///< in each group
  Slide height, width;
  int64_t run = 0;  ///< the ProductSize::run with which the weights were packed

  int64_t taps() const { return height.kernel * width.kernel; }
  int64_t pixels() const { return images * height.output * width.output; }
  bool is_pointwise() const { return height.is_pointwise() && width.is_pointwise(); }
  ProductSize product() const { return {groups, pixels(), filters, taps(), channels, run}; }
  /// The convolution that computes some lines of one image.
  ConvSize band(const Slide& lines) const { return {1, groups, channels, filters, lines, width, run}; }
};

/// x = activation(x * scale + shift), by channel, as a pointwise convolution reads x.
struct Prologue {
  ConstRows scale;               ///< a row for each image; null for no prologue
  const float* shift = nullptr;  ///< laid out like `scale`; or null
  Activation activation;

  Prologue from_image(int64_t image) const {
    return {scale.at(image), ConstRows{shift, scale.stride}.at(image).data, activation};
  }
};

/// Here `Rows` are the pixels of all the images.
struct ConvOperands {
  ConstRows in;
  const void* weights =
      nullptr;  ///< from pack_filters in some PanelForm, group after group; or from pack_depthwise
  const float* zeros = nullptr;  ///< as many as the input has channels
  Rows out;
  Epilogue epilogue;  ///< its bias is never null, and is padded group by group
  Prologue prologue;
};

/// A matrix product whose rows are read through pointers, one for each pixel and tap.
class DirectConv {
 public:
  DirectConv(const Machine& machine, const ConvSize& size, PanelForm form);
  const FloatProduct& product() const { return product_; }
  /// For some lines of one image, on one thread. It needs no more scratch memory than the whole.
  DirectConv for_band(const Slide& height) const;
  size_t scratch_bytes(bool has_prologue) const;
  void run(const Parallel& parallel, const ConvOperands& operands) const;
  /// Some pixels and filters, on this thread alone. `rows` is room for their pointers, or for their prologue.
  void run_block(const ConvOperands& operands, const ProductBlock& block, std::byte* rows,
                 std::byte* product_scratch) const;

 private:
  Left gather(const ConvOperands& operands, int64_t first, int64_t count, std::byte* scratch) const;
  void point_at_taps(const ConvOperands& operands, int64_t first, int64_t count,
                     const float** pointers) const;
  std::span<const float> read_after(const ConvOperands& operands, const ProductBlock& block) const;
  void apply_prologue(const ConvOperands& operands, int64_t first, int64_t count, float* out) const;

  const SimdTarget* simd_;
  ConvSize size_;
  FloatProduct product_;
};

/// Each lane computes a filter from the channels of its own group, so that narrow groups fill the vectors. It
/// takes no residual.
class DepthwiseConv {
 public:
  /// For groups of that many channels and filters.
  static bool takes(const SimdTarget& simd, int64_t channels, int64_t filters) {
    return channels == filters && simd.lanes % channels == 0;
  }

  DepthwiseConv(const SimdTarget& simd, const ConvSize& size) : simd_(&simd), size_(size) {}
  DepthwiseConv for_band(const Slide& height) const { return {*simd_, size_.band(height)}; }
  size_t scratch_bytes() const;
  void run(const Parallel& parallel, const ConvOperands& operands) const;

 private:
  const SimdTarget* simd_;
  ConvSize size_;
};

/// Images at any strides.
struct StridedImages {
  const float* data = nullptr;
  int64_t image_stride = 0, channel_stride = 0, row_stride = 0, column_stride = 0;
};

/// With few channels a tap is too short a run for the product. In a padded, dense copy of the input, a whole
/// row of taps is one run: this gives the convolution that reads such a copy so, if that pays. The weights
/// stay the same.
std::optional<ConvSize> with_merged_taps(const ConvSize& size);

/// Makes the padded copy for `with_merged_taps`. `size` describes it as a convolution with one tap.
void pad_images(const Parallel& parallel, const ConvSize& size, const StridedImages& in, float* out);

}  // namespace plait::kernels
