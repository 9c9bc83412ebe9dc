#include "ops/support/window.hpp"

#include "base/checked.hpp"
#include "base/rounding.hpp"

namespace plait {
namespace {

void require_in_range(std::span<const int64_t> sizes, std::string_view name, int64_t least) {
  for (const int64_t size : sizes) {
    require(size >= least && size <= INT32_MAX, "attribute '{}' holds {}; expected values from {} to {}",
            name, size, least, INT32_MAX);
  }
}

int64_t span_of(const WindowAxis& axis) {
  return checked_add(checked_multiply(axis.kernel - 1, axis.dilation), 1);
}

}  // namespace

Shape Window::take_sizes(Attributes& attributes, std::string_view name, int64_t least) {
  const Shape sizes = attributes.take_axes(name);
  require_in_range(sizes, name, least);
  return sizes;
}

Window Window::parse(Attributes& attributes) {
  Window window;
  window.kernel = take_sizes(attributes, "kernel_shape", 1);
  window.strides = take_sizes(attributes, "strides", 1);
  window.dilations = take_sizes(attributes, "dilations", 1);
  window.auto_pad =
      attributes.take_choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});

  const auto list = attributes.take_or<std::vector<int64_t>>("pads", {});
  const std::span<const int64_t> pads(list);
  require(pads.size() % 2 == 0, "attribute 'pads' has {} values; expected two per spatial axis", pads.size());
  require_in_range(pads, "pads", 0);
  if (window.auto_pad == AutoPad::none) {
    window.pads_begin = pads.first(pads.size() / 2);
    window.pads_end = pads.last(pads.size() / 2);
  } else {
    require(std::all_of(pads.begin(), pads.end(), [](int64_t pad) { return pad == 0; }),
            "the attributes 'pads' and 'auto_pad' cannot both be given");
  }
  return window;
}

void Window::require_axes(size_t count) const {
  const auto check = [count](const Shape& list, std::string_view name) {
    require(list.empty() || list.size() == count,
            "attribute '{}' covers {} axes, but the input has {} spatial axes", name, list.size(), count);
  };
  check(kernel, "kernel_shape");
  check(strides, "strides");
  check(dilations, "dilations");
  check(pads_begin, "pads");
  check(pads_end, "pads");
}

WindowAxis Window::declared(size_t spatial_axis, int64_t kernel_size) const {
  require(kernel_size >= 1, "the kernel has size {} on spatial axis {}; expected 1 or more", kernel_size,
          spatial_axis);
  const auto item = [&](const Shape& list, int64_t fallback) {
    return list.empty() ? fallback : list[spatial_axis];
  };
  return {.kernel = kernel_size,
          .stride = item(strides, 1),
          .dilation = item(dilations, 1),
          .pad_begin = item(pads_begin, 0),
          .pad_end = item(pads_end, 0)};
}

WindowAxis Window::resolve(size_t spatial_axis, int64_t input_size, int64_t kernel_size) const {
  WindowAxis axis = declared(spatial_axis, kernel_size);
  axis.input = input_size;
  const int64_t span = span_of(axis);
  // Bounds every position that a window can reach, so that kernels may compute them unchecked.
  checked_add(checked_add(input_size, span), axis.pad_begin + axis.pad_end + axis.stride);

  if (pads_to_same()) {
    axis.output = ceil_div(input_size, axis.stride);
    const int64_t total = std::max<int64_t>((axis.output - 1) * axis.stride + span - input_size, 0);
    axis.pad_begin = auto_pad == AutoPad::same_upper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return axis;
  }
  const int64_t padded = input_size + axis.pad_begin + axis.pad_end;
  if (ceil_mode && auto_pad == AutoPad::none) {
    axis.output = ceil_div(padded - span, axis.stride) + 1;
    // A last window that would start in the end padding is dropped.
    if (axis.output > 0 && (axis.output - 1) * axis.stride >= input_size + axis.pad_begin) --axis.output;
    if (pads_overhang)
      axis.pad_end =
          std::max(axis.pad_end, (axis.output - 1) * axis.stride + span - input_size - axis.pad_begin);
  } else {
    axis.output = floor_div(padded - span, axis.stride) + 1;
  }
  require(axis.output > 0 || (axis.output == 0 && input_size == 0),
          "a window of size {} does not fit spatial axis {}, which has size {} with its padding", span,
          spatial_axis, padded);
  return axis;
}

Dim Window::output_size(size_t spatial_axis, Dim input_size, Dim kernel_size) const {
  if (!kernel_size.is_constant()) return Dim::unknown();
  if (input_size.is_constant()) return resolve(spatial_axis, input_size.value(), kernel_size.value()).output;
  const WindowAxis axis = declared(spatial_axis, kernel_size.value());
  const bool same = pads_to_same() || axis.pad_begin + axis.pad_end == span_of(axis) - 1;
  // Ceil mode adds a last window, and drops it again only if there is no padding to shift it onto the input.
  const bool adds_window = ceil_mode && auto_pad == AutoPad::none && axis.stride > 1 && axis.pad_begin > 0;
  return same && !adds_window ? exact_div(input_size, axis.stride) : Dim::unknown();
}

}  // namespace plait
