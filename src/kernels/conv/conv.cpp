#include "kernels/conv/conv.hpp"

#include "base/checked.hpp"
#include "base/checkpoint.hpp"
#include "base/memory.hpp"
#include "kernels/loops.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {

DirectConv::DirectConv(const Machine& machine, const ConvSize& size, PanelForm form)
    : simd_(machine.simd), size_(size), product_(machine, size.product(), form) {}

DirectConv DirectConv::for_band(const Slide& height) const {
  DirectConv band = *this;
  band.size_ = size_.band(height);
  band.product_ = product_.with_rows(band.size_.pixels());
  return band;
}

size_t DirectConv::scratch_bytes(bool has_prologue) const {
  const size_t row_bytes = has_prologue ? size_.channels * sizeof(float) : size_.taps() * sizeof(float*);
  return round_up(product_.scratch_bytes(), memory_alignment) + product_.blocks().most_rows() * row_bytes;
}

void DirectConv::point_at_taps(const ConvOperands& operands, int64_t first, int64_t count,
                               const float** pointers) const {
  const Slide height = size_.height;
  const Slide width = size_.width;
  const int64_t step = width.stride * operands.in.stride;
  for (int64_t done = 0; done < count;) {
    const int64_t line = (first + done) / width.output;
    const int64_t x = first + done - line * width.output;
    const int64_t image = line / height.output;
    const int64_t run = std::min(count - done, width.output - x);
    const float** to = pointers + done;
    for (int64_t row = 0; row < height.kernel; ++row) {
      const int64_t y = height.source(line - image * height.output, row);
      for (int64_t column = 0; column < width.kernel; ++column, to += count) {
        // Only the ends of a run can lie in the padding.
        int64_t begin = 0;
        int64_t end = run;
        while (begin < end && !(height.contains(y) && width.contains(width.source(x + begin, column))))
          to[begin++] = operands.zeros;
        while (begin < end && !width.contains(width.source(x + end - 1, column))) to[--end] = operands.zeros;
        if (begin == end) continue;
        const float* pixel =
            operands.in.at((image * height.input + y) * width.input + width.source(x + begin, column)).data;
        for (int64_t i = begin; i < end; ++i) to[i] = pixel + (i - begin) * step;
      }
    }
    done += run;
  }
}

void DirectConv::apply_prologue(const ConvOperands& operands, int64_t first, int64_t count,
                                float* out) const {
  const int64_t image_pixels = size_.height.output * size_.width.output;
  for (int64_t done = 0; done < count;) {
    const int64_t image = (first + done) / image_pixels;
    const Prologue prologue = operands.prologue.from_image(image);
    const int64_t run = std::min(count - done, (image + 1) * image_pixels - first - done);
    simd_->elementwise(
        {.op = prologue.shift != nullptr ? Elementwise::Op::multiply_add : Elementwise::Op::mul,
         .extent = {run, size_.channels},
         .a = {operands.in.at(first + done)},
         .b = {{prologue.scale.data, 0}},
         .c = prologue.shift,
         .out = {out + done * size_.channels, size_.channels},
         .activation = prologue.activation});
    done += run;
  }
}

Left DirectConv::gather(const ConvOperands& operands, int64_t first, int64_t count,
                        std::byte* scratch) const {
  if (operands.prologue.scale.data != nullptr) {
    auto* scaled = reinterpret_cast<float*>(scratch);
    apply_prologue(operands, first, count, scaled);
    return {{scaled, size_.channels}};
  }
  if (size_.is_pointwise()) return {operands.in.at(first)};
  auto** pointers = reinterpret_cast<const float**>(scratch);
  point_at_taps(operands, first, count, pointers);
  return {.pointers = pointers, .pointer_stride = count};
}

std::span<const float> DirectConv::read_after(const ConvOperands& operands, const ProductBlock& block) const {
  const int64_t next = block.row + block.rows;
  const int64_t count = std::min(block.rows, size_.pixels() - next);
  const bool has_residual = operands.epilogue.residual.data != nullptr;
  // The first rows still wait for the weights.
  if (block.row == 0 || count == 0 || size_.groups > 1 || !(has_residual || size_.is_pointwise())) return {};
  const ConstRows rows = has_residual ? operands.epilogue.residual : operands.in;
  if (rows.stride <= 0) return {};
  return {rows.at(next).data,
          rows.at(next + count - 1).data + (has_residual ? size_.filters : size_.channels)};
}

void DirectConv::run_block(const ConvOperands& operands, const ProductBlock& block, std::byte* rows,
                           std::byte* product_scratch) const {
  const int64_t group_bytes = product_.panels(nullptr).bytes();
  const int64_t group_biases = packed_size(*simd_, 1, size_.filters);
  const Epilogue& epilogue = operands.epilogue;
  const Left left = gather(operands, block.row, block.rows, rows);
  for (int64_t group = block.first_group; group < block.last_group; ++group) {
    const int64_t filter = group * size_.filters;
    product_.multiply({.left = left.from_depth(group * size_.channels),
                       .panels = static_cast<const std::byte*>(operands.weights) + group * group_bytes,
                       .out = operands.out.at(block.row, filter),
                       .epilogue = {epilogue.bias + group * group_biases,
                                    epilogue.residual.at(block.row, filter), epilogue.activation},
                       .is_bottom = block.row + block.rows == size_.pixels(),
                       .ahead = read_after(operands, block)},
                      block.rows, block.first_column, block.last_column, product_scratch);
  }
}

void DirectConv::run(const Parallel& parallel, const ConvOperands& operands) const {
  const int64_t product_bytes = round_up(product_.scratch_bytes(), memory_alignment);
  product_.blocks().for_blocks(parallel, [&](const ProductBlock& block, std::byte* scratch) {
    run_block(operands, block, scratch + product_bytes, scratch);
  });
}

size_t DepthwiseConv::scratch_bytes() const { return 2 * DepthwiseRow::tile * size_.taps() * sizeof(float*); }

void DepthwiseConv::run(const Parallel& parallel, const ConvOperands& operands) const {
  const Slide& height = size_.height;
  const int64_t channels = size_.groups * size_.channels;
  // A signal is a single row, so its pixels are shared out instead.
  const int64_t whole = size_.width.output;
  const int64_t pixels =
      height.output > 1 ? whole : even_share(whole, task_elements / channels, DepthwiseRow::tile);
  const int64_t across = ceil_div(whole, std::max<int64_t>(pixels, 1));
  for_runs(parallel, size_.images * height.output * across, pixels * channels,
           [&](int64_t first, int64_t count, std::byte* scratch) {
             for (int64_t piece = first; piece < first + count; ++piece) {
               const int64_t line = piece / across, x = piece % across * pixels;
               Slide width = size_.width;
               width.output = std::min(pixels, whole - x);
               width.pad_begin -= x * width.stride;
               const WindowRow window{height,
                                      width,
                                      channels,
                                      line % height.output,
                                      operands.in.at(line / height.output * height.input * width.input),
                                      operands.out.at(line * whole + x)};
               const Activation& activation = operands.epilogue.activation;
               checkpoint(width.output * channels * size_.taps() / simd_->lanes);
               {
                 const ScopedFloatMode flushing(flushing_float_mode);
                 simd_->depthwise({window, size_.channels, static_cast<const float*>(operands.weights),
                                   operands.epilogue.bias, operands.zeros, activation,
                                   reinterpret_cast<const float**>(scratch)});
               }
               if (activation.needs_pass())
                 simd_->activate(activation, {width.output, channels}, window.out, window.out);
             }
           });
}

std::optional<ConvSize> with_merged_taps(const ConvSize& size) {
  constexpr int64_t few_channels = 8;
  if (size.groups > 1 || size.channels > few_channels || size.width.kernel == 1 || size.width.dilation > 1)
    return std::nullopt;
  ConvSize merged = size;
  for (Slide* slide : {&merged.height, &merged.width}) {
    slide->input = slide->source(slide->output - 1, slide->kernel - 1) + slide->pad_begin + 1;
    slide->pad_begin = slide->pad_end = 0;
  }
  // Huge padding, strides or dilations would make a copy that is nearly all zeros which nothing reads.
  const auto area = [](int64_t height, int64_t width) {
    return static_cast<double>(height) * static_cast<double>(width);
  };
  const double useful =
      area(size.height.input, size.width.input) + area(size.height.output * size.width.output, size.taps());
  if (area(merged.height.input, merged.width.input) > 8 * useful) return std::nullopt;
  merged.run = merged.channels *= size.width.kernel;
  merged.width.kernel = 1;
  return merged;
}

void pad_images(const Parallel& parallel, const ConvSize& size, const StridedImages& in, float* out) {
  const int64_t channels = size.channels;
  const int64_t line_size = size.width.output * channels;
  const int64_t left = std::min(size.width.pad_begin, size.width.output);
  const int64_t columns = std::min(size.width.input, size.width.output - left);
  const int64_t column_stride = in.column_stride;
  for_runs(parallel, size.images * size.height.output, line_size,
           [&](int64_t first, int64_t count, std::byte*) {
             std::fill_n(out + first * line_size, count * line_size, 0.0F);
             for (int64_t line = first; line < first + count; ++line) {
               const int64_t y = line % size.height.output - size.height.pad_begin;
               if (!size.height.contains(y)) continue;
               for (int64_t channel = 0; channel < channels; ++channel) {
                 const float* from = in.data + line / size.height.output * in.image_stride +
                                     y * in.row_stride + channel * in.channel_stride;
                 float* to = out + line * line_size + left * channels + channel;
#pragma GCC unroll 4
                 for (int64_t x = 0; x < columns; ++x) to[x * channels] = from[x * column_stride];
               }
             }
           });
}

}  // namespace plait::kernels
