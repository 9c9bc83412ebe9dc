#include "kernels/product/integer_product.hpp"

#include <cstring>

#include "base/checkpoint.hpp"
#include "kernels/loops.hpp"

namespace plait::kernels {
namespace {

/// A block of sums this large stays in L1 beside a panel. The width is a multiple of every panel's.
constexpr int64_t block_rows = 64, block_columns = 64;
constexpr int64_t block_sums = block_rows * block_columns;

/// A task's products per element of a memory-bound one that takes as long.
constexpr int64_t products_per_element = 64;

Levels unscaled(Levels levels) {
  levels.scales = nullptr;
  levels.scale_step = 0;
  return levels;
}

template <class T>
const T* advanced(const T* pointer, int64_t count) {
  return pointer != nullptr ? pointer + count : nullptr;
}

}  // namespace

void IntegerEpilogue::apply(const Inner& inner, const IntegerInner& integers, int64_t row, int64_t column,
                            Extent extent, Sums sums) const {
  const Rows floats = result == Result::bytes ? Rows{reinterpret_cast<float*>(sums.data), sums.stride}
                                              : Rows{static_cast<float*>(out), out_stride}.at(row, column);
  const Bytes bytes =
      Bytes{result == Result::bytes ? static_cast<uint8_t*>(out) : nullptr, out_stride}.at(row, column);
  // The QLinear operators need only one pass.
  const bool only_rounds = rescale.levels.scales == nullptr && rescale.bias == nullptr &&
                           rescale.residual.data == nullptr && !rescale.activation;
  Rescale job = rescale;
  job.column_sums = advanced(job.column_sums, column);
  job.offsets = advanced(job.offsets, column);
  job.scales = advanced(job.scales, column * job.scale_step);
  job.bias = advanced(job.bias, column);
  job.extent = {left.varies() ? 1 : extent.rows, extent.columns};
  for (int64_t done = 0; done < extent.rows; done += job.extent.rows) {
    const Levels own = left.from(row + done);
    job.zero = own.unsigned_zero();
    job.scale = own.scale();
    job.sums = sums.at(done);
    job.residual = rescale.residual.at(row + done, column);
    job.out = floats.at(done);
    if (only_rounds) job.bytes = bytes.at(done);
    integers.rescale(job);
  }
  if (job.activation.needs_pass()) inner.activate(job.activation, extent, floats, floats);
  if (result == Result::bytes && !only_rounds) integers.quantize(extent, floats, job.levels, bytes);
}

IntegerConv::IntegerConv(const Machine& machine, const ConvSize& size, bool is_signed)
    : inner_(machine.inner),
      integers_(&integer_inner(*machine.inner)),
      size_(size),
      depth_(round_up(size.taps() * size.channels, BytePanel::window)),
      // A block's rows take at most a quarter of L2.
      block_rows_(even_share(size.pixels(), std::min(block_rows, machine.l2_floats / depth_),
                             IntegerInner::tile_rows)),
      reads_in_place_(size.is_pointwise() && depth_ == size.channels && !is_signed) {}

size_t IntegerConv::scratch_bytes() const {
  return block_sums * sizeof(int32_t) + (reads_in_place_ ? 0 : block_rows_ * depth_);
}

ConstBytes IntegerConv::gather(ConstBytes in, const Levels& levels, int64_t first, int64_t count,
                               uint8_t* out) const {
  if (reads_in_place_) return in.at(first);
  const Slide height = size_.height, width = size_.width;
  const int64_t channels = size_.channels;
  const int padding = levels.unsigned_zero() ^ levels.sign_bit();
  const bool taps_touch = width.dilation == 1 && in.stride == channels;
  int64_t x = first % width.output, y = first / width.output % height.output;
  ConstBytes image = in.at(first / width.output / height.output * height.input * width.input);
  // What follows a row's taps is left as it is: its weights are zero.
  for (uint8_t* row = out; row < out + count * depth_; row += depth_) {
    const TapRange down = height.taps_inside(y), across = width.taps_inside(x);
    if (down.count() * across.count() < size_.taps()) std::memset(row, padding, depth_);
    const int64_t run = taps_touch ? across.count() : 1;
    for (int64_t i = down.first; i < down.last; ++i) {
      for (int64_t j = across.first; j < across.last; j += run) {
        std::memcpy(row + (i * width.kernel + j) * channels,
                    image.at(height.source(y, i) * width.input + width.source(x, j)).data, run * channels);
      }
    }
    if (++x < width.output) continue;
    x = 0;
    if (++y < height.output) continue;
    y = 0;
    image = image.at(height.input * width.input);
  }
  if (levels.is_signed) integers_->flip_signs(count * depth_, out);
  return {out, depth_};
}

void IntegerConv::run(const Workforce& workforce, ConstBytes in, const BytePanels& weights,
                      IntegerEpilogue epilogue) const {
  epilogue.rescale.column_sums = weights.column_sums();
  const int64_t rows = size_.pixels(), columns = size_.filters, width = integers_->panel_width;
  const int64_t down = ceil_div(rows, block_rows_), panels = ceil_div(columns, width);
  // Columns are cut only to give the threads several tasks each, since each part gathers its rows again.
  const int64_t parts = workforce.size() > 1 ? ceil_div(workforce.size() * 6, down * size_.groups) : 1;
  const int64_t share = even_share(columns, ceil_div(columns, parts), width);
  const int64_t across = ceil_div(columns, share);
  // A thread takes neighbouring tasks. They share their rows, or, where the weights are the larger, their
  // columns.
  const bool by_columns = columns > rows;

  const auto run_block = [&](int64_t index, std::byte* scratch) {
    const int64_t group = index / across / down;
    const int64_t row = (by_columns ? index : index / across) % down * block_rows_;
    const int64_t first = (by_columns ? index / down : index) % across * share;
    const int64_t last = std::min(first + share, columns);
    const Sums sums{reinterpret_cast<int32_t*>(scratch), block_columns};
    ByteProduct product{.rows = std::min(block_rows_, rows - row), .depth = depth_};
    product.left = gather(in.at(0, group * size_.channels), epilogue.left, row, product.rows,
                          reinterpret_cast<uint8_t*>(sums.data + block_sums));
    for (int64_t column = first, panel = group * panels + first / width; column < last;
         column += block_columns) {
      const int64_t count = std::min(block_columns, last - column);
      for (int64_t done = 0; done < count; done += width, ++panel) {
        product.panel = weights.panel(panel);
        product.out = sums.at(0, done);
        product.prefetch = product.panel.data + weights.bytes(panel);
        product.prefetch_bytes = weights.bytes(panel + 1);
        checkpoint(product.rows * depth_);
        integers_->multiply(product);
      }
      epilogue.apply(*inner_, *integers_, row, group * columns + column, {product.rows, count}, sums);
    }
  };
  for_runs(workforce, size_.groups * down * across, block_rows_ * share * (depth_ / products_per_element + 1),
           [&](int64_t first, int64_t count, std::byte* scratch) {
             for (int64_t index = first; index < first + count; ++index) run_block(index, scratch);
           });
}

IntegerDepthwise::IntegerDepthwise(const Machine& machine, const ConvSize& size)
    : inner_(machine.inner), integers_(&integer_inner(*machine.inner)), size_(size) {
  const int64_t input_rows = machine.l2_floats / 2 / std::max<int64_t>(size.width.input * size.groups, 1);
  const int64_t reach = (size.height.kernel - 1) * size.height.dilation;
  band_rows_ = even_share(size.height.output, (input_rows - reach) / size.height.stride);
}

int64_t IntegerDepthwise::band_floats() const {
  const Slide& height = size_.height;
  const int64_t rows = height.source(band_rows_ - 1, height.kernel - 1) - height.source(0, 0) + 1;
  return round_up(std::min(rows, height.input) * size_.width.input * size_.groups, cache_line);
}

size_t IntegerDepthwise::scratch_bytes() const {
  return (band_floats() + round_up(size_.width.output * size_.groups, cache_line)) * sizeof(float) +
         2 * DepthwiseRow::tile * size_.taps() * sizeof(float*);
}

void IntegerDepthwise::run(const Workforce& workforce, ConstBytes in, const float* weights,
                           const float* zeros, const IntegerEpilogue& epilogue) const {
  const Slide &height = size_.height, &width = size_.width;
  const int64_t channels = size_.groups;
  const int64_t band = even_share(
      height.output, std::min(band_rows_, ceil_div(size_.images * height.output, workforce.size())));
  const int64_t bands = ceil_div(height.output, band);
  workforce.for_each(size_.images * bands, [&](int64_t task, std::byte* scratch) {
    const int64_t image = task / bands, first = task % bands * band,
                  last = std::min(first + band, height.output);
    const int64_t top = std::clamp<int64_t>(height.source(first, 0), 0, height.input);
    Slide part = height;
    part.input = std::clamp(height.source(last - 1, height.kernel - 1) + 1, top, height.input) - top;
    part.pad_begin += top;

    const Rows inputs{reinterpret_cast<float*>(scratch), channels},
        line{inputs.data + band_floats(), channels};
    const Sums sums{reinterpret_cast<int32_t*>(line.data), channels};
    const Extent extent{width.output, channels};
    auto* pointers =
        reinterpret_cast<const float**>(line.data + round_up(width.output * channels, cache_line));
    integers_->dequantize({part.input * width.input, channels},
                          in.at((image * height.input + top) * width.input), unscaled(epilogue.left), inputs);
    for (int64_t y = first; y < last; ++y) {
      inner_->depthwise({{part, width, channels, y, inputs, line}, 1, weights, zeros, zeros, {}, pointers});
      integers_->add_whole({1, width.output * channels}, line, false, sums);
      epilogue.apply(*inner_, *integers_, (image * height.output + y) * width.output, 0, extent, sums);
    }
  });
}

IntegerMatMul::IntegerMatMul(const Machine& machine, const ProductSize& size)
    : inner_(machine.inner), integers_(&integer_inner(*machine.inner)), size_(size) {}

size_t IntegerMatMul::scratch_bytes() {
  return (2 * block_sums + (block_rows + block_columns) * exact_float_depth) * sizeof(float);
}

void IntegerMatMul::run(const Workforce& workforce, FunctionRef<Factors(int64_t)> source) const {
  const int64_t rows = even_share(size_.rows, block_rows);
  const int64_t down = ceil_div(size_.rows, rows), across = ceil_div(size_.columns, block_columns);
  for_runs(workforce, size_.groups * down * across, rows * size_.depth,
           [&](int64_t first, int64_t count, std::byte* scratch) {
             for (int64_t index = first; index < first + count; ++index) {
               const int64_t row = index / across % down * rows, column = index % across * block_columns;
               multiply(source(index / across / down), row, column,
                        {std::min(rows, size_.rows - row), std::min(block_columns, size_.columns - column)},
                        scratch);
             }
           });
}

void IntegerMatMul::multiply(const Factors& factors, int64_t row, int64_t column, Extent extent,
                             std::byte* scratch) const {
  const Sums sums{reinterpret_cast<int32_t*>(scratch), block_columns};
  const Rows partial{reinterpret_cast<float*>(scratch) + block_sums, block_columns};
  const Rows left{partial.data + block_sums, exact_float_depth};
  float* panel = left.at(block_rows).data;
  for (int64_t start = 0; start < size_.depth; start += exact_float_depth) {
    const int64_t depth = std::min(exact_float_depth, size_.depth - start);
    checkpoint(extent.rows * depth);
    for (int64_t i = 0; i < extent.rows; ++i) {
      integers_->dequantize({1, depth}, factors.left.at(row + i, start),
                            unscaled(factors.epilogue.left.only(row + i)), left.at(i));
    }
    for (int64_t done = 0; done < extent.columns; done += inner_->panel_width) {
      const int64_t count = std::min(inner_->panel_width, extent.columns - done);
      integers_->dequantize({depth, count}, factors.right.at(start, column + done),
                            unscaled(factors.right_levels.from(column + done)),
                            {panel, round_up(count, inner_->lanes)});
      inner_->multiply({.extent = {extent.rows, count},
                        .depth = depth,
                        .left = {left},
                        .panel = panel,
                        .out = partial.at(0, done)},
                       {});
    }
    integers_->add_whole(extent, partial, start > 0, sums);
  }
  factors.epilogue.apply(*inner_, *integers_, row, column, extent, sums);
}

}  // namespace plait::kernels
