// The trials of the kernels that read weights or windows.
#include "backends/gpu/ops/product.hpp"
#include "backends/gpu/trials/trial.hpp"
#include "base/rounding.hpp"
#include "ops/support/elements.hpp"

namespace plait::gpu {
namespace {

/// Two lines of pixels, under a padded 3x3 window.
parameters::Images padded_image(int width, int channels) {
  return {.height = {2, 2, 3, 1, 1, 1, 1, width * channels},
          .width = {width, width, 3, 1, 1, 1, 1, channels},
          .channels = channels};
}

/// Calls `visit` with each tap of a pixel's window that lies in the image, and the offset of what it reads.
void for_taps(const parameters::Images& in, int pixel, FunctionRef<void(int, int)> visit) {
  for (int tap = 0; tap < in.height.taps * in.width.taps; ++tap) {
    const int y = pixel / in.width.output + tap / in.width.taps - in.height.pad_begin;
    const int x = pixel % in.width.output + tap % in.width.taps - in.width.pad_begin;
    if (y >= 0 && y < in.height.input && x >= 0 && x < in.width.input)
      visit(tap, y * in.height.step + x * in.width.step);
  }
}

parameters::Epilogue rectifying(int columns) {
  return {.scale = 1,
          .fill = std::numeric_limits<float>::quiet_NaN(),
          .out_row_step = columns,
          .activation = {parameters::activate_leaky_relu, 0.5F}};
}

double rectified(double x) { return x < 0 ? x / 2 : x; }

/// Weights in the program's format, and the numbers that they stand for, as [column][depth].
struct KnownWeights {
  PackedWeights packed;
  Floats numbers;
};

KnownWeights known_weights(Trial& trial, int64_t depth) {
  const WeightFormat format = trial.routine.format();
  const int64_t columns = trial.size, panel = trial.routine.variant().panel();
  if (!format.is_quantized()) {
    const Tensor tensor(format.type, {columns, depth});
    // 16-bit floats must hold them exactly.
    Floats numbers = format.bits == 32 ? trial.numbers(columns * depth) : trial.numbers(columns * depth, 256);
    for (int64_t i = 0; i < columns * depth; ++i) write<double>(view_of(tensor), i, numbers[i]);
    return {pack_matrices({tensor, 1, 1, depth, columns, 1, depth}, panel), std::move(numbers)};
  }
  MatMulBlocks op;
  op.format = {format.bits, 16}, op.depth = depth, op.columns = columns;
  const Tensor bytes(DataType::uint8, {columns, op.blocks() * op.format.bytes_for(op.format.block)});
  const Tensor scales(DataType::float32, {columns, op.blocks()}), zeros(DataType::float32, scales.shape());
  for (uint8_t& byte : bytes.values<uint8_t>()) byte = trial.below(256);
  for (float& scale : scales.values<float>()) scale = std::ldexp(1.0F, -format.bits - trial.below(3));
  for (float& zero : zeros.values<float>()) zero = static_cast<float>(trial.below(4));
  return {pack_blocks({op, bytes, scales, zeros}, panel), tabulated(columns * depth, [&](int i) {
            const int64_t column = i / depth, block = column * op.blocks() + i % depth / op.format.block;
            const int level = op.format.at(&bytes.values<uint8_t>()[column * bytes.shape()[1]], i % depth);
            return (static_cast<float>(level) - zeros.values<float>()[block]) * scales.values<float>()[block];
          })};
}

void try_product_of(Trial& trial, const parameters::Images& in) {
  const Variant& variant = trial.routine.variant();
  const int rows = in.height.output * in.width.output, columns = trial.size, count = rows * columns;
  const int depth = in.height.taps * in.width.taps * in.channels;
  const Floats left = trial.numbers(int64_t{rows} * in.channels), bias = trial.numbers(columns);
  const KnownWeights right = known_weights(trial, depth);
  parameters::Product product{.left = in,
                              .right = right.packed.panels,
                              .is_plain = in.width.taps == 1 ? 1 : 0,
                              .rows = rows,
                              .columns = columns,
                              .epilogue = rectifying(columns)};
  cut_into_tiles(product, trial.routine, 1);
  const std::vector<parameters::Product> stages = stages_of(product, variant.side > 1 ? 32 : depth);
  const DevicePointer out = trial.room(count);
  const std::vector operands{trial.given(left),
                             trial.given(right.packed.words.data(), right.packed.bytes),
                             trial.given(bias),
                             DevicePointer(),
                             out,
                             trial.room(floats_for_parts(stages.front(), variant))};
  for (const parameters::Product& stage : stages) trial.launch(stage, stage.groups, operands);
  trial.expect(out, count, [&](int i) {
    const int column = i % columns;
    double sum = bias[column];
    for_taps(in, i / columns, [&](int tap, int pixel) {
      for (int channel = 0; channel < in.channels; ++channel)
        sum += double{left[pixel + channel]} * right.numbers[column * depth + tap * in.channels + channel];
    });
    return rectified(sum);
  });
}

}  // namespace

/// The larger size spans two tiles each way, and the smaller splits its depth.
void try_product(Trial& trial) {
  try_product_of(trial, trial.size > 64 ? padded_image(trial.size / 2, 2) : plain_rows(Trial::rows, 70, 70));
}

void try_thin(Trial& trial) {
  const int depth = trial.size > 64 ? 31 : 70;
  try_product_of(trial, plain_rows(5, depth, depth));
}

void try_pack(Trial& trial) {
  const int panel = narrow(trial.routine.variant().panel()), panels = narrow(ceil_div(trial.size, panel));
  const int count = panels * Trial::rows * panel;
  const Floats matrix = trial.numbers(trial.count);
  const parameters::Pack pack{.depth = Trial::rows,
                              .columns = trial.size,
                              .depth_step = trial.size,
                              .column_step = 1,
                              .panel_vectors = trial.routine.vectors_in(panel),
                              .panels = panels,
                              .units = trial.routine.vectors_in(count)};
  const DevicePointer out = trial.room(count);
  trial.launch(pack, trial.routine.groups_for(pack.units), {trial.given(matrix), out});
  trial.expect(out, count, [&](int i) {
    const int column = i / (Trial::rows * panel) * panel + i % panel;
    return column < trial.size ? matrix[i / panel % Trial::rows * trial.size + column] : 0;
  });
}

void try_window(Trial& trial, bool pools) {
  constexpr int width = 5, taps = 9;
  const int channels = trial.size, count = 2 * width * channels,
            lanes = narrow(trial.routine.variant().width);
  parameters::Window window{.in = padded_image(width, channels),
                            .pooling = parameters::pool_max,
                            .vectors = trial.routine.vectors_in(channels),
                            .runs = narrow(ceil_div(width, parameters::window_pixels)),
                            .epilogue = rectifying(channels)};
  window.units = 2 * window.runs * window.vectors;
  const Floats image = trial.numbers(count), weights = trial.numbers(taps * round_up(channels, lanes));
  const DevicePointer out = trial.room(count);
  trial.launch(window, trial.routine.groups_for(window.units),
               {trial.given(image), trial.given(weights), {}, {}, out});
  trial.expect(out, count, [&](int i) {
    const int channel = i % channels;
    double sum = 0, most = -trial_infinity;
    for_taps(window.in, i / channels, [&](int tap, int pixel) {
      sum +=
          double{image[pixel + channel]} * weights[(channel / lanes * taps + tap) * lanes + channel % lanes];
      most = std::max<double>(most, image[pixel + channel]);
    });
    return pools ? most : rectified(sum);
  });
}

void try_look_up(Trial& trial) {
  const BlockFormat format{4, 16};
  const int size = trial.size, row_bytes = narrow(format.bytes_for(size)),
            blocks = narrow(ceil_div(size, 16));
  const auto table = tabulated(int64_t{Trial::rows} * row_bytes,
                               [&](int) { return static_cast<uint8_t>(trial.below(256)); });
  const Floats scales = trial.numbers(int64_t{Trial::rows} * blocks);
  const parameters::LookUp look_up{.units = trial.count,
                                   .width = size,
                                   .rows_of_a_pick = 1,
                                   .choices = Trial::rows,
                                   .index_bytes = sizeof(int64_t),
                                   .bits = 4,
                                   .block = 16};
  const DevicePointer out = trial.room(trial.count), picks = trial.given(std::vector<int64_t>{-1, 0, 1});
  trial.launch(look_up, trial.routine.groups_for(look_up.units),
               {trial.given(table), picks, trial.given(scales), {}, out});
  trial.expect(out, trial.count, [&](int i) {
    const int64_t row = (i / size + 2) % Trial::rows;
    return (format.at(&table[row * row_bytes], i % size) - 8.0) * scales[row * blocks + i % size / 16];
  });
}

}  // namespace plait::gpu
