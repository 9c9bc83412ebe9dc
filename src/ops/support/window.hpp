// The sliding window that convolution and pooling share: its attributes, and where it falls on an input.
#pragma once

#include "graph/fact.hpp"
#include "ops/support/attributes.hpp"

namespace plait {

/// One spatial axis of a window, for a concrete input.
struct WindowAxis {
  int64_t input = 1, output = 1;
  int64_t kernel = 1, stride = 1, dilation = 1;
  int64_t pad_begin = 0, pad_end = 0;  ///< as declared or as `auto_pad` gives; see Window::pads_overhang
};

/// Lists have one item per spatial axis, or are empty for ONNX's default.
struct Window {
  enum class AutoPad { none, valid, same_upper, same_lower };

  Shape kernel, strides, dilations, pads_begin, pads_end;
  AutoPad auto_pad = AutoPad::none;
  bool ceil_mode = false;
  /// What ceil mode's last window covers beyond the padding counts as padding too.
  bool pads_overhang = false;

  static Window parse(Attributes& attributes);

  /// Throws Invalid if the window does not fit.
  WindowAxis resolve(size_t spatial_axis, int64_t input_size, int64_t kernel_size) const;

  /// The declared kernel, stride, dilation and padding of one axis; its `input` and `output` are not set.
  WindowAxis declared(size_t spatial_axis, int64_t kernel_size) const;
  /// The same as `resolve(...).output`, for sizes that may be symbolic.
  Dim output_size(size_t spatial_axis, Dim input_size, Dim kernel_size) const;
  /// Throws Invalid unless each list is empty or has this many items.
  void require_axes(size_t count) const;
  bool pads_to_same() const { return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower; }

  /// A list of sizes, each from `least` up to what int32 holds, so that the product of two cannot overflow.
  static Shape take_sizes(Attributes& attributes, std::string_view name, int64_t least);
};

}  // namespace plait
