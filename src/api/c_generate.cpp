// The C interface to states and generation.
#include <plait/generate.hpp>

#include "api/c_model.hpp"
#include "api/c_status.hpp"

using plait::detail::guarded;
using plait::detail::not_null;

struct plait_generator {
  plait::Generator generator;
};

struct plait_generation {
  plait::Generation generation;
};

namespace {

plait::Sampling to_sampling(const plait_sampling* given) {
  plait::Sampling sampling;
  if (plait::detail::checked(given) == nullptr) return sampling;
  if (given->max_tokens != 0) sampling.max_tokens = given->max_tokens;
  if (given->repetition_penalty != 0) sampling.repetition_penalty = given->repetition_penalty;
  sampling.temperature = given->temperature;
  sampling.top_k = given->top_k;
  if (given->top_p != 0) sampling.top_p = given->top_p;
  sampling.min_p = given->min_p;
  if (given->seed != nullptr) sampling.seed = *given->seed;
  if (given->stop_count != 0)
    sampling.stop_ids.assign(not_null(given->stop_ids, "stop_ids"), given->stop_ids + given->stop_count);
  return sampling;
}

}  // namespace

plait_status plait_model_state(const plait_model* model, int64_t capacity, const char* const* outputs,
                               const char* const* inputs, size_t count, plait_state** state) {
  return guarded([&] {
    not_null(state, "state");
    plait::StateOptions options{.capacity = capacity};
    for (size_t i = 0; i < count; ++i)
      options.carry[not_null(not_null(outputs, "outputs")[i], "outputs")] =
          not_null(not_null(inputs, "inputs")[i], "inputs");
    *state = new plait_state{not_null(model, "model")->model.state(options)};
  });
}

int64_t plait_state_length(const plait_state* state) { return state->state.length(); }

plait_status plait_state_rewind(plait_state* state, int64_t length) {
  return guarded([&] { not_null(state, "state")->state.rewind(length); });
}

plait_status plait_state_clone(const plait_state* state, plait_state** clone) {
  return guarded([&] {
    not_null(clone, "clone");
    *clone = new plait_state{not_null(state, "state")->state.clone()};
  });
}

void plait_state_release(plait_state* state) { delete state; }

plait_status plait_generator_create(const plait_model* model, int64_t context, plait_generator** generator) {
  return guarded([&] {
    not_null(generator, "generator");
    *generator = new plait_generator{{not_null(model, "model")->model, context}};
  });
}

void plait_generator_release(plait_generator* generator) { delete generator; }

plait_status plait_generator_start(const plait_generator* generator, const int64_t* prompt, size_t count,
                                   const plait_sampling* sampling, plait_generation** generation) {
  return guarded([&] {
    not_null(generation, "generation");
    *generation = new plait_generation{
        not_null(generator, "generator")
            ->generator.start({not_null(prompt, "prompt"), count}, to_sampling(sampling))};
  });
}

plait_status plait_generation_next(plait_generation* generation, const plait_run_options* options,
                                   int64_t* token) {
  return guarded([&] {
    not_null(token, "token");
    plait::Generation& own = not_null(generation, "generation")->generation;
    const std::optional<int64_t> next = own.next(plait::detail::stop_options(options));
    *token = next.value_or(own.finish() == plait::Finish::length ? PLAIT_FINISH_LENGTH : PLAIT_FINISH_STOP);
  });
}

void plait_generation_release(plait_generation* generation) { delete generation; }
