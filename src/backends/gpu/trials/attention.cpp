// The trials of attention's kernels.
#include "backends/gpu/ops/product.hpp"
#include "backends/gpu/trials/trial.hpp"

namespace plait::gpu {
namespace {

/// One sample with one head of `size` elements, whose last 3 keys of 70 are new.
parameters::Cached cached_head(int size) {
  constexpr int keys = 70;
  return {.samples = 1,
          .steps = Trial::rows,
          .heads = 1,
          .shared_heads = 1,
          .size = size,
          .last_bytes = sizeof(int),
          .most = keys,
          .past_length = keys,
          .is_causal = 1,
          .element = {parameters::element_float, sizeof(float)},
          .block_bytes = narrow(2 * sizeof(float) * parameters::cache_block * size)};
}

}  // namespace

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

void try_rotate(Trial& trial) {
  const int size = trial.size, pairs = size / 2;
  const Floats in = trial.numbers(trial.count), cosines = trial.numbers(int64_t{4} * pairs),
               sines = trial.numbers(int64_t{4} * pairs);
  const parameters::Rotate rotate{.units = trial.count,
                                  .steps = Trial::rows,
                                  .heads = 1,
                                  .size = size,
                                  .in_steps = {0, size, 0, 1},
                                  .pairs = pairs,
                                  .table_rows = 4,
                                  .given = parameters::given_first,
                                  .position_bytes = sizeof(int)};
  const DevicePointer out = trial.room(trial.count);
  trial.launch(rotate, trial.routine.groups_for(rotate.units),
               {trial.given(in), trial.given(cosines), trial.given(sines), trial.given(std::vector{1}), out});
  trial.expect(out, trial.count, [&](int i) -> double {
    const int k = i % size, angle = (i / size + 1) * pairs + k % pairs;
    if (k >= 2 * pairs) return in[i];
    return double{in[i]} * cosines[angle] + (k < pairs ? -in[i + pairs] : in[i - pairs]) * sines[angle];
  });
}

void try_cache_tokens(Trial& trial) {
  const int size = trial.size, part = parameters::cache_block * size;
  const parameters::CacheTokens append{.cached = cached_head(size),
                                       .units = trial.count,
                                       .slots = Trial::rows,
                                       .fresh_steps = {{0, size, 0, 1}, {0, size, 0, 1}}};
  const Floats keys = trial.numbers(trial.count), values = trial.numbers(trial.count);
  const DevicePointer cache = trial.given(Floats(int64_t{2} * part));
  const int past = append.cached.most - Trial::rows;
  trial.launch(append, trial.routine.groups_for(append.units),
               {trial.given(std::vector{append.cached.most - 1}),
                cache,
                trial.given(keys),
                trial.given(values),
                {},
                {},
                {},
                {}});
  trial.expect(cache, int64_t{2} * part, [&](int i) {
    const bool is_key = i < part;
    const int step = (is_key ? i % parameters::cache_block : (i - part) / size) - past;
    const int k = is_key ? i / parameters::cache_block : i % size;
    return step >= 0 && step < Trial::rows ? (is_key ? keys : values)[step * size + k] : 0;
  });
}

/// The smaller size shares its keys out among two groups.
void try_attend_to_cache(Trial& trial) {
  const int size = trial.size, part = parameters::cache_block * size;
  parameters::AttendToCache attend{.cached = cached_head(size),
                                   .query_steps = {0, size, 0, 1},
                                   .scale = 0.125F,
                                   .tiles = 1,
                                   .parts = size > 64 ? 1 : 2};
  const Floats queries = trial.numbers(trial.count), cache = trial.numbers(int64_t{2} * part);
  const DevicePointer out = trial.room(trial.count);
  const std::vector<DevicePointer> operands{trial.given(std::vector{attend.cached.most - 1}),
                                            trial.given(cache),
                                            trial.given(queries),
                                            {},
                                            {},
                                            trial.room(trial.routine.variant().width * 2 * (size + 2)),
                                            out};
  attend.stage = attend.parts > 1 ? parameters::sum_parts : parameters::sum_whole;
  trial.launch(attend, attend.parts, operands);
  attend.stage = parameters::add_parts;
  if (attend.parts > 1) trial.launch(attend, 1, operands);
  trial.expect(out, trial.count, [&](int i) {
    double sum = 0, total = 0;
    for (int key = 0; key <= attend.cached.most - Trial::rows + i / size; ++key) {
      double score = 0;
      for (int k = 0; k < size; ++k)
        score += double{queries[i / size * size + k]} * cache[k * parameters::cache_block + key];
      total += std::exp(score / 8);
      sum += std::exp(score / 8) * cache[part + key * size + i % size];
    }
    return sum / total;
  });
}

}  // namespace plait::gpu
