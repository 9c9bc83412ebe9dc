// What lies between integer products: conversions to and from bytes, element-wise functions and max pooling.
#include "ops/quantized/quantize.hpp"

#include <cmath>
#include <cstring>

#include "backends/common/slides.hpp"
#include "backends/cpu/integers.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/pool.hpp"

namespace plait::cpu {
namespace {

using kernels::SimdTarget;

/// A tensor seen as rows, and those of the operands that have its shape.
struct Sheet {
  /// With a choice, operands that have no gaps are one long row.
  Sheet(const Shape& shape, const Order& order, std::initializer_list<const Place*> operands,
        bool may_merge) {
    const auto is_dense = [&](const Place* place) { return place->is_dense(order); };
    const bool merges = may_merge && std::all_of(operands.begin(), operands.end(), is_dense);
    extent.columns = merges ? element_count(shape) : shape[order.back()];
    extent.rows = element_count(shape) / extent.columns;
    RowsAt* next = rows.data();
    for (const Place* place : operands)
      *next++ = merges ? RowsAt(place->address, extent.columns) : RowsAt(*place, order);
  }

  kernels::Extent extent;
  std::array<RowsAt, 3> rows;
};

bool lower_conversion(Lowering& lowering, const SimdTarget& simd, int64_t axis) {
  const Shape shape = lowering.output_shape();
  if (shape.empty()) return false;
  const int64_t step = product(lowering.facts()[1]->shape).is(1) ? 0 : 1;
  Order order = lowering.input(0).order();
  if (step != 0) order = with_innermost(order, resolve_axis(axis, shape.size()));
  const Place in = lowering.input(0, order, Spacing::rows), out = lowering.output(0, order, Spacing::rows);
  const auto parameter = [&](size_t index) {
    return lowering.has(index)
               ? lowering.input(index, row_major(lowering.facts()[index]->rank()), Spacing::dense).address
               : Address();
  };
  const bool quantizes = in.type == DataType::float32;
  const LevelsAt levels{(quantizes ? out : in).type == DataType::int8, parameter(1), parameter(2), step,
                        lowering.has(2) ? step : 0};
  lowering.emit(
      quantizes ? "quantize" : "dequantize", 0,
      [&simd, quantizes, levels, sheet = Sheet(shape, order, {&in, &out}, step == 0)](const Frame& frame) {
        kernels::for_blocks(frame.parallel, 1, sheet.extent, 1, [&](const kernels::Block& block) {
          const kernels::Rows floats = sheet.rows[quantizes ? 0 : 1].in(frame).at(block.row, block.column);
          const kernels::Bytes bytes =
              bytes_in(frame, sheet.rows[quantizes ? 1 : 0]).at(block.row, block.column);
          if (quantizes)
            return simd.quantize(block.extent, floats, levels.in(frame).from(block.column), bytes);
          simd.dequantize(block.extent, bytes, levels.in(frame).from(block.column), floats);
        });
      });
  return true;
}

bool lower_dynamic(Lowering& lowering, const SimdTarget& simd) {
  const int64_t count = element_count(lowering.output_shape());
  if (count == 0) return false;
  const Order order = lowering.input(0).order();
  const Address in = lowering.input(0, order, Spacing::dense).address,
                out = lowering.output(0, order, Spacing::dense).address;
  const auto scalar = [&](size_t index, DataType type) {
    return (index < lowering.output_count() ? lowering.output(index, {}, Spacing::dense)
                                            : lowering.temporary(type, Shape(), Order()))
        .address;
  };
  const LevelsAt levels{false, scalar(1, DataType::float32), scalar(2, DataType::uint8)};
  const int64_t share = kernels::even_share(count, kernels::task_elements, 64),
                parts = ceil_div(count, share);
  const Address ranges = lowering.temporary(DataType::float32, {2 * parts}, {0}).address;

  lowering.emit("quantize.dynamic", 0, [=, &simd](const Frame& frame) {
    const auto length = [&](int64_t part) { return std::min(share, count - part * share); };
    frame.parallel.for_each(parts, [&](int64_t part, std::byte*) {
      frame.at<kernels::Range>(ranges)[part] = simd.range(length(part), frame.at(in) + part * share);
    });
    kernels::Range whole;
    for (const kernels::Range range : std::span(frame.at<kernels::Range>(ranges), parts))
      whole = {std::min(whole.low, range.low), std::max(whole.high, range.high)};
    const float scale = whole.low == whole.high ? 1 : (whole.high - whole.low) / 255, below = -whole.low;
    *frame.at(levels.scales) = scale;
    simd.quantize({1, 1}, {&below}, {.scales = &scale}, {frame.at<uint8_t>(levels.zeros)});
    frame.parallel.for_each(parts, [&](int64_t part, std::byte*) {
      simd.quantize({1, length(part)}, {frame.at(in) + part * share}, levels.in(frame),
                    {frame.at<uint8_t>(out) + part * share});
    });
  });
  return true;
}

bool lower_byte_map(Lowering& lowering, const SimdTarget& simd, const ByteMap& op) {
  const Order order = lowering.input(0).order();
  const Place in = lowering.input(0, order, Spacing::rows), out = lowering.output(0, order, Spacing::rows);
  lowering.emit("int8.table", 0,
                [&simd, &op, sheet = Sheet(in.shape, order, {&in, &out}, true)](const Frame& frame) {
                  kernels::for_blocks(frame.parallel, 1, sheet.extent, 1, [&](const kernels::Block& block) {
                    const auto bytes = [&](size_t index) {
                      return bytes_in(frame, sheet.rows[index]).at(block.row, block.column);
                    };
                    simd.look_up(block.extent, bytes(0), op.table, bytes(1));
                  });
                });
  return true;
}

/// Elements of a Requantize that are computed together. Two of these in floats take half of L1.
constexpr int64_t requantized_piece = 2048;

/// For any operation, where `sum` has the operands.
void requantize_piece(const SimdTarget& simd, kernels::Elementwise::Op op, const kernels::ByteSum& sum,
                      float* floats) {
  const kernels::Extent extent = sum.extent;
  const kernels::Rows first{floats, extent.columns}, second{floats + requantized_piece, extent.columns};
  simd.dequantize(extent, sum.a, sum.a_levels, first);
  simd.dequantize(extent, sum.b, sum.b_levels, second);
  simd.elementwise(
      {op, {1, extent.rows * extent.columns}, {first}, {second}, nullptr, first, sum.activation});
  simd.quantize(extent, first, sum.out_levels, sum.out);
}

bool lower_requantize(Lowering& lowering, const kernels::SimdTarget& simd, const Requantize& op) {
  const Shape shape = lowering.output_shape();
  const Order order = lowering.input(0).broadcast_to(shape).order();
  const auto operand = [&](size_t index) {
    const Place given = lowering.input(index);
    if (given.shape == shape) return lowering.input(index, order, Spacing::rows);
    const Place stretched = lowering.temporary(given.type, shape, order);
    lowering.copy(given.broadcast_to(shape), stretched);
    return stretched;
  };
  const Place a = operand(0), b = operand(1), out = lowering.output(0, order, Spacing::rows);
  lowering.emit("requantize", 0,
                [&simd, &op, sheet = Sheet(shape, order, {&a, &b, &out}, true),
                 levels = RequantizeLevels(op)](const Frame& frame) {
                  const int64_t columns = kernels::even_share(sheet.extent.columns, requantized_piece, 64),
                                across = ceil_div(sheet.extent.columns, columns);
                  const int64_t rows = requantized_piece / columns;
                  const auto run_piece = [&](int64_t row, int64_t column, float* floats) {
                    const auto bytes = [&](size_t index) {
                      return bytes_in(frame, sheet.rows[index]).at(row, column);
                    };
                    kernels::ByteSum sum = levels.sum();
                    sum.extent = {std::min(rows, sheet.extent.rows - row),
                                  std::min(columns, sheet.extent.columns - column)};
                    sum.a = bytes(0);
                    sum.b = bytes(1);
                    sum.out = bytes(2);
                    op.is_plain_sum() ? simd.add_bytes(sum) : requantize_piece(simd, op.op, sum, floats);
                  };
                  kernels::for_runs(frame.parallel, ceil_div(sheet.extent.rows, rows) * across,
                                    requantized_piece, [&](int64_t first, int64_t count, std::byte* scratch) {
                                      for (int64_t index = first; index < first + count; ++index)
                                        run_piece(index / across * rows, index % across * columns,
                                                  reinterpret_cast<float*>(scratch));
                                    });
                });
  lowering.reserve_scratch(2 * requantized_piece * sizeof(float));
  return true;
}

/// One row of the output, tap by tap. It starts from the lowest value, which the padding stands for.
void pool_row(const SimdTarget& simd, const Slides& slides, int64_t channels, int64_t y, bool is_signed,
              kernels::ConstBytes image, kernels::Bytes out) {
  const kernels::Slide &height = slides.height, &width = slides.width;
  for (int64_t x = 0; x < width.output; ++x) std::memset(out.at(x).data, is_signed ? 0x80 : 0, channels);
  const kernels::TapRange down = height.taps_inside(y);
  const int64_t first_tap = width.taps_inside(width.output - 1).first, last_tap = width.taps_inside(0).last;
  for (int64_t j = first_tap; j < last_tap; ++j) {
    const int64_t first = std::max<int64_t>(ceil_div(-width.source(0, j), width.stride), 0);
    const int64_t last = std::min(ceil_div(width.input - width.source(0, j), width.stride), width.output);
    // Windows that lie far apart leave many taps with which none meets the input.
    if (first >= last) j = std::max(j, first > 0 ? width.taps_inside(first - 1).first - 1 : last_tap);
    for (int64_t i = down.first; i < down.last && first < last; ++i) {
      const uint8_t* source = image.at(height.source(y, i) * width.input + width.source(first, j)).data;
      simd.keep_greater({last - first, channels}, {source, image.stride * width.stride}, is_signed,
                        out.at(first));
    }
  }
}

bool lower_max_pool(Lowering& lowering, const SimdTarget& simd, const Pooling& op) {
  const Place given = lowering.input(0);
  if (given.rank() > 4 || given.size() == 0) return false;
  const Slides slides(op.window, given.shape,
                      op.global ? given.shape.slice(2, given.rank()) : op.window.kernel);
  if (slides.has_long_rows()) return false;
  const Order order = channels_last(given.rank());
  const RowsAt in(lowering.input(0, order, Spacing::rows), order),
      out(lowering.output(0, order, Spacing::rows), order);
  lowering.emit("int8.pool", 0,
                [&simd, slides, in, out, images = given.shape[0], channels = given.shape[1],
                 is_signed = given.type == DataType::int8](const Frame& frame) {
                  const kernels::Slide &height = slides.height, &width = slides.width;
                  kernels::for_runs(
                      frame.parallel, images * height.output, width.output * channels * slides.cost(),
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t line = first; line < first + count; ++line) {
                          pool_row(simd, slides, channels, line % height.output, is_signed,
                                   bytes_in(frame, in).at(line / height.output * height.input * width.input),
                                   bytes_in(frame, out).at(line * width.output));
                        }
                      });
                });
  return true;
}

}  // namespace

KernelPtr compile_quantized(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (converts_bytes(node)) {
    const auto* quantize = node.op->as<QuantizeLinear>();
    const int64_t axis =
        (quantize != nullptr ? quantize->granularity : node.op->as<DequantizeLinear>()->granularity).axis;
    return make_kernel([&simd, axis](Lowering& lowering) { return lower_conversion(lowering, simd, axis); });
  }
  if (node.op->as<DynamicQuantizeLinear>() != nullptr)
    return make_kernel([&simd](Lowering& lowering) { return lower_dynamic(lowering, simd); });
  if (const auto* op = node.op->as<ByteMap>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_byte_map(lowering, simd, *op); });
  if (const auto* op = node.op->as<Requantize>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_requantize(lowering, simd, *op); });
  if (const auto* op = node.op->as<Pooling>();
      op != nullptr && node.outputs.size() == 1 && is_8_bit_integer(node.output()->fact.type))
    return make_kernel([&simd, op](Lowering& lowering) { return lower_max_pool(lowering, simd, *op); });
  return nullptr;
}

}  // namespace plait::cpu
