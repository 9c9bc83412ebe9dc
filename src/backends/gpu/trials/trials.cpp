#include "backends/gpu/trials/trials.hpp"

#include <numeric>

#include "backends/gpu/trials/trial.hpp"
#include "base/checkpoint.hpp"

namespace plait::gpu {
namespace {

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

void try_sum_integers(Trial& trial) {
  const auto in = tabulated(trial.count, [&](int) { return trial.below(1000); });
  const parameters::SumIntegers sum{.rows = {.rank = 1, .sizes = {Trial::rows}, .steps = {{trial.size, 1}}},
                                    .outputs = Trial::rows,
                                    .count = trial.size,
                                    .step = 1,
                                    .bytes = sizeof(int)};
  const DevicePointer out = trial.room(Trial::rows);
  trial.launch(sum, Trial::rows, {trial.given(in), out});
  trial.expect<int>(out, Trial::rows, [&](int row) {
    const auto terms = std::span(in).subspan(size_t{1} * row * trial.size, trial.size);
    return std::accumulate(terms.begin(), terms.end(), 0);
  });
}

void try_one(Trial& trial, Source source) {
  switch (source) {
    case Source::product:
      return try_product(trial);
    case Source::thin:
      return try_thin(trial);
    case Source::look_up:
      return try_look_up(trial);
    case Source::rotate:
      return try_rotate(trial);
    case Source::cache_tokens:
      return try_cache_tokens(trial);
    case Source::attend_to_cache:
      return try_attend_to_cache(trial);
    case Source::sum_integers:
      return try_sum_integers(trial);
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

void try_out(Port& port, const Program& program) {
  const Source source = program.source;
  // A copy must not outlive the vectors here.
  const ScopedCheck unstoppable(nullptr);
  // Less than two vectors, and more than a tile or than one turn of a work-group.
  const bool is_rows = source == Source::softmax || source == Source::norm || source == Source::reduce ||
                       source == Source::sum_integers;
  for (const int size : {5, is_rows ? 301 : 67}) {
    Trial trial(port, program, size);
    try_one(trial, source);
  }
}

}  // namespace plait::gpu
