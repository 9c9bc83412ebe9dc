// The layouts of a plug-in's buffers: the default one, and checking and filling those that it states.
#pragma once

#include "backends/common/lowering.hpp"

namespace plait::plugin {

/// Row-major, with each row padded to a multiple of `row_padding` bytes, unless that is 0.
Layout padded_rows(DataType type, const Shape& shape, size_t row_padding);

/// Throws Invalid or LimitError unless the elements lie inside the buffer and apart from each other, and, if
/// the host copies them, in row-major order.
void check_layout(DataType type, const Shape& shape, const Layout& layout, bool is_copied);

/// The bytes of a buffer that holds `elements` in a row-major layout.
Tensor laid_out(const Tensor& elements, const Layout& layout);

}  // namespace plait::plugin
