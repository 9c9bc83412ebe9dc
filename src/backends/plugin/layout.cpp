#include "backends/plugin/layout.hpp"

#include <cstring>

#include "base/checked.hpp"
#include "base/rounding.hpp"

namespace plait::plugin {

Layout padded_rows(DataType type, const Shape& shape, size_t row_padding) {
  const auto size = static_cast<int64_t>(size_of(type));
  const int64_t multiple = std::max<int64_t>(static_cast<int64_t>(row_padding) / size, 1);
  Shape padded = shape.empty() ? Shape{1} : shape;
  padded.back() = checked_multiply(ceil_div(padded.back(), multiple), multiple);
  const int64_t bytes = checked_multiply(element_count(padded), size);
  return {.strides = dense_strides(padded).slice(0, shape.size()), .bytes = bytes};
}

void check_layout(DataType type, const Shape& shape, const Layout& layout, bool is_copied) {
  const auto size = static_cast<int64_t>(size_of(type));
  require(layout.start >= 0 && layout.start % size == 0, "it starts at byte {}; expected a multiple of {}",
          layout.start, size);
  Order order = row_major(shape.size());
  if (!is_copied) {
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return layout.strides[a] > layout.strides[b]; });
  } else if (!shape.empty() && shape.back() > 1) {
    require(layout.strides.back() == 1, "the strides {} of a tensor that is copied must end in 1",
            layout.strides);
  }
  int64_t extent = 1;  // in elements, of the axes seen so far
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t count = shape[order[i]], stride = layout.strides[order[i]];
    if (count <= 1) continue;
    require(stride >= extent, "the strides {} {}", layout.strides,
            is_copied ? "are not row-major" : "make elements overlap");
    extent = checked_add(extent, checked_multiply(count - 1, stride));
  }
  const int64_t end = checked_add(layout.start, checked_multiply(extent, size));
  require(end <= layout.bytes, "its elements end at byte {}, but the buffer has {}", end, layout.bytes);
}

Tensor laid_out(const Tensor& elements, const Layout& layout) {
  if (layout.bytes == static_cast<int64_t>(elements.bytes())) return elements;
  Tensor image(DataType::uint8, {layout.bytes});
  std::memset(image.data(), 0, image.bytes());
  const Shape shape = elements.shape();
  const auto size = static_cast<int64_t>(size_of(elements.type()));
  const int64_t width = shape.empty() ? 1 : shape.back();
  for (int64_t row = 0; row < element_count(shape) / width; ++row) {
    int64_t offset = 0, rest = row;
    for (int64_t axis = std::ssize(shape) - 2; axis >= 0; rest /= shape[axis--])
      offset += rest % shape[axis] * layout.strides[axis];
    std::memcpy(static_cast<char*>(image.data()) + layout.start + offset * size,
                static_cast<const char*>(elements.data()) + row * width * size, width * size);
  }
  return image;
}

}  // namespace plait::plugin
