#include "backends/gpu/trials.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "backends/gpu/product.hpp"
#include "backends/gpu/queue.hpp"
#include "base/checkpoint.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

using Floats = std::vector<float>;
constexpr float trial_infinity = std::numeric_limits<float>::infinity();

template <class Function>
auto tabulated(int64_t count, const Function& function) {
  std::vector<decltype(function(0))> values(count);
  for (int i = 0; i < count; ++i) values[i] = function(i);
  return values;
}

/// Every problem has 3 rows of `size` columns, unless it is made of images.
class Trial {
 public:
  static constexpr int rows = 3;

  Trial(Port& port, const Program& program, int size)
      : size(size), count(rows * size), routine(program), port_(port), program_(program), queue_(port) {}

  const int size, count;
  const Routine routine;

  /// Between -2 and 2, with no more bits than the variant keeps of a factor.
  Floats numbers(int64_t length) {
    const unsigned steps = routine.variant().pieces == 1 ? 256 : 4096;
    return tabulated(length, [&](int) { return static_cast<float>(random_() % steps) * 4 / steps - 2; });
  }

  template <class T>
  DevicePointer given(const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    const DevicePointer pointer{blocks_.emplace_back(port_.allocate(bytes))->handle};
    queue_.upload(pointer, values.data(), CopyRows::one(bytes));
    queue_.finish();
    return pointer;
  }

  DevicePointer room(int64_t length) {
    return given(Floats(length, std::numeric_limits<float>::quiet_NaN()));
  }

  /// Takes each operand's step from row to row, and from column to column.
  parameters::Walk walk(std::array<int, 4> down, std::array<int, 4> across) const {
    parameters::Nest nest{.rank = 2, .sizes = {size, rows}};
    std::copy(across.begin(), across.end(), nest.steps[0]);
    std::copy(down.begin(), down.end(), nest.steps[1]);
    return routine.walk(nest);
  }

  template <class Parameters>
  void launch(const Parameters& parameters, int64_t groups, std::vector<DevicePointer> operands) {
    queue_.launch({.program = &program_,
                   .parameters = {reinterpret_cast<const char*>(&parameters), sizeof parameters},
                   .operands = std::move(operands),
                   .groups = groups});
  }

  template <class Parameters>
  void launch_walk(const Parameters& parameters, std::vector<DevicePointer> operands) {
    launch(parameters, routine.groups_for(parameters.walk.units), std::move(operands));
  }

  /// `right` gives the value of each element.
  void expect(DevicePointer out, int64_t length, FunctionRef<double(int)> right) {
    Floats found(length);
    queue_.download(found.data(), out, CopyRows::one(length * sizeof(float)));
    queue_.finish();
    const std::vector<double> expected = tabulated(length, right);
    double scale = 1;
    for (const double value : expected)
      scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    for (int64_t i = 0; i < length; ++i) {
      require<DeviceError>(found[i] == expected[i] || std::abs(found[i] - expected[i]) <= 2e-5 * scale,
                           "{} computes wrong values: in a check of the kernel '{}' it gave {} for {:.7}; "
                           "update its driver, or "
                           "use device 'cpu'",
                           port_.traits().description, program_.kernel, found[i], expected[i]);
    }
  }

 private:
  Port& port_;
  const Program& program_;
  std::vector<std::unique_ptr<DeviceBlock>> blocks_;
  Queue queue_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): the same problems each time
};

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

void try_product(Trial& trial, const parameters::Images& in, int part_depth) {
  const Variant& variant = trial.routine.variant();
  const int rows = in.height.output * in.width.output, columns = trial.size, panel = narrow(variant.panel());
  const int depth = in.height.taps * in.width.taps * in.channels, count = rows * columns;
  const Floats left = trial.numbers(int64_t{rows} * in.channels), bias = trial.numbers(columns);
  const Floats right = trial.numbers(depth * round_up(columns, panel));
  parameters::Product product{.left = in,
                              .is_plain = in.width.taps == 1 ? 1 : 0,
                              .rows = rows,
                              .columns = columns,
                              .epilogue = rectifying(columns)};
  cut_into_tiles(product, variant, 1);
  const std::vector<parameters::Product> stages = stages_of(product, variant.side > 1 ? part_depth : depth);
  const DevicePointer out = trial.room(count);
  const std::vector operands{trial.given(left),
                             trial.given(right),
                             trial.given(bias),
                             DevicePointer(),
                             out,
                             trial.room(floats_for_parts(stages.front(), variant))};
  for (const parameters::Product& stage : stages) trial.launch(stage, stage.groups, operands);
  trial.expect(out, count, [&](int i) {
    const int column = i % columns;
    double sum = bias[column];
    for_taps(in, i / columns, [&](int tap, int pixel) {
      for (int channel = 0; channel < in.channels; ++channel) {
        const int step = column / panel * depth + tap * in.channels + channel;
        sum += double{left[pixel + channel]} * right[step * panel + column % panel];
      }
    });
    return rectified(sum);
  });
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

/// The second operand is one row, and the third is dense.
void try_elements(Trial& trial, parameters::Elementwise function,
                  FunctionRef<double(double, double, bool)> right) {
  const int size = trial.size;
  const Floats a = trial.numbers(trial.count), b = trial.numbers(size);
  const auto chosen = tabulated(trial.count, [](int i) { return static_cast<uint8_t>(i % 3 == 0); });
  function.walk = trial.walk({size, 0, size, size}, {1, 1, 1, 1});
  function.in = function.out = {parameters::element_float, sizeof(float)};
  const DevicePointer c =
      function.function == parameters::apply_where ? trial.given(chosen) : DevicePointer();
  const DevicePointer out = trial.room(trial.count);
  trial.launch_walk(function, {trial.given(a), trial.given(b), c, out});
  trial.expect(out, trial.count, [&](int i) { return right(a[i], b[i % size], chosen[i] != 0); });
}

void try_move(Trial& trial) {
  const int size = trial.size;
  const Floats data = trial.numbers(trial.count);
  const parameters::Move gather{.walk = trial.walk({0, 1, size}, {1, 0, 1}),
                                .bytes = sizeof(float),
                                .depth = 1,
                                .index_bytes = sizeof(int64_t),
                                .sizes = {Trial::rows},
                                .steps = {size}};
  const DevicePointer out = trial.room(trial.count);
  trial.launch_walk(gather, {trial.given(data), trial.given(std::vector<int64_t>{-1, 0, 1}), out});
  trial.expect(out, trial.count, [&](int i) { return data[(i + 2 * size) % trial.count]; });
}

void try_resample(Trial& trial) {
  const int size = trial.size;
  const Floats in = trial.numbers(trial.count);
  const std::vector<parameters::Blend> blends{{0, 0, 0}, {0, 1, 0.25F}, {1, 2, 0.5F}};
  const DevicePointer out = trial.room(trial.count);
  trial.launch_walk(parameters::Resample{trial.walk({0, 1, size}, {1, 0, 1}), size},
                    {trial.given(in), trial.given(blends), out});
  trial.expect(out, trial.count, [&](int i) {
    const auto [low, high, weight] = blends[i / size];
    return std::lerp(in[low * size + i % size], in[high * size + i % size], weight);
  });
}

void try_hide_keys(Trial& trial) {
  const Floats scores = trial.numbers(trial.count);
  const parameters::HideKeys causal{
      .units = trial.count, .heads = 1, .queries = Trial::rows, .keys = trial.size, .before = -1, .cap = 1};
  const DevicePointer out = trial.given(scores);
  trial.launch(causal, trial.routine.groups_for(causal.units),
               {out, {}, trial.given(std::vector<int64_t>{1}), {}});
  trial.expect(out, trial.count, [&](int i) {
    return i % trial.size > i / trial.size + 1 ? -trial_infinity : std::tanh(scores[i]);
  });
}

/// Causal, with as many keys as columns, and the last query at the last key.
void try_attention(Trial& trial) {
  constexpr int depth = 18;
  const int size = trial.size, start = size - Trial::rows;
  const Floats queries = trial.numbers(int64_t{Trial::rows} * depth),
               keys = trial.numbers(int64_t{size} * depth), values = trial.numbers(int64_t{size} * size);
  parameters::Attention causal{.queries = Trial::rows,
                               .keys = size,
                               .depth = depth,
                               .columns = size,
                               .query_steps = {depth, 1},
                               .key_steps = {1, depth},
                               .value_steps = {size, 1},
                               .out_steps = {size, 1},
                               .before = -1,
                               .scale = 0.25F};
  cut_into_tiles(causal, trial.routine.variant(), 1);
  const DevicePointer out = trial.room(trial.count), starts = trial.given(std::vector<int64_t>{start});
  trial.launch(causal, causal.groups,
               {trial.given(queries), trial.given(keys), trial.given(values), {}, starts, {}, out});
  trial.expect(out, trial.count, [&](int i) {
    double sum = 0, total = 0;
    for (int key = 0; key <= start + i / size; ++key) {
      double score = 0;
      for (int k = 0; k < depth; ++k) score += double{queries[i / size * depth + k]} * keys[key * depth + k];
      total += std::exp(score / 4);
      sum += std::exp(score / 4) * values[key * size + i % size];
    }
    return sum / total;
  });
}

double sum_of_row(const Floats& values, int size, int row, FunctionRef<double(double)> term) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += term(values[row * size + i]);
  return sum;
}

void try_rows(Trial& trial, int function) {
  const int size = trial.size;
  const Floats in = trial.numbers(trial.count);
  const DevicePointer out = trial.room(trial.count);
  trial.launch(
      parameters::Normalize{trial.walk({size, 0, 0, size}, {1, 0, 0, 1}), Trial::rows, function, 0.5F},
      Trial::rows, {trial.given(in), {}, {}, out});
  trial.expect(out, trial.count, [&](int i) {
    if (function == parameters::rows_softmax)
      return std::exp(in[i]) / sum_of_row(in, size, i / size, [](double x) { return std::exp(x); });
    const double mean = sum_of_row(in, size, i / size, [](double x) { return x; }) / size;
    const double squares = sum_of_row(in, size, i / size, [&](double x) { return (x - mean) * (x - mean); });
    return (in[i] - mean) / std::sqrt(squares / size + 0.5);
  });
}

void try_reduce(Trial& trial) {
  const Floats in = trial.numbers(trial.count);
  const parameters::Nest rows{.rank = 1, .sizes = {Trial::rows}, .steps = {{trial.size, 1}}};
  const parameters::Reduce norm{.walk = {.rows = rows, .columns = 1, .vectors = 1, .units = Trial::rows},
                                .count = trial.size,
                                .step = 1,
                                .is_along = 1,
                                .take = parameters::take_square,
                                .give = parameters::give_root};
  const DevicePointer out = trial.room(Trial::rows);
  trial.launch(norm, Trial::rows, {trial.given(in), out});
  trial.expect(out, Trial::rows, [&](int row) {
    return std::sqrt(sum_of_row(in, trial.size, row, [](double x) { return x * x; }));
  });
}

void try_one(Trial& trial, Source source) {
  switch (source) {
    case Source::product:
      // The larger size spans two tiles each way, and the smaller splits its depth.
      if (trial.size > 64) return try_product(trial, padded_image(trial.size / 2, 2), 32);
      return try_product(trial, plain_rows(Trial::rows, 70, 70), 32);
    case Source::pack:
      return try_pack(trial);
    case Source::depthwise:
    case Source::pool:
      return try_window(trial, source == Source::pool);
    case Source::elementwise:
      return try_elements(trial,
                          {.function = parameters::apply_sub, .activation = {parameters::activate_tanh}},
                          [](double a, double b, bool) { return std::tanh(a - b); });
    case Source::logic:
      return try_elements(trial, {.function = parameters::apply_where},
                          [](double a, double b, bool is_first) { return is_first ? a : b; });
    case Source::math:
      return try_elements(trial, {.function = parameters::apply_sin},
                          [](double a, double, bool) { return std::sin(a); });
    case Source::move:
      return try_move(trial);
    case Source::resample:
      return try_resample(trial);
    case Source::hide_keys:
      return try_hide_keys(trial);
    case Source::attention:
      return try_attention(trial);
    case Source::softmax:
      return try_rows(trial, parameters::rows_softmax);
    case Source::norm:
      return try_rows(trial, parameters::rows_layer_norm);
    case Source::reduce:
      return try_reduce(trial);
  }
}

}  // namespace

void try_out(Port& port, Source source, const Program& program) {
  // A copy must not outlive the vectors here.
  const ScopedCheck unstoppable(nullptr);
  // Less than two vectors, and more than a tile or than one turn of a work-group.
  const bool is_rows = source == Source::softmax || source == Source::norm || source == Source::reduce;
  for (const int size : {5, is_rows ? 301 : 67}) {
    Trial trial(port, program, size);
    try_one(trial, source);
  }
}

}  // namespace plait::gpu
