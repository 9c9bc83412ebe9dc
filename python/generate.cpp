#include "generate.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <plait/generate.hpp>

#include "gil.hpp"

namespace plait::python {
namespace {

std::optional<int64_t> next_token(Generation& generation) {
  std::optional<int64_t> token;
  const auto work = [&](const Poll& poll) { token = generation.next({.interrupted = poll}); };
  interruptibly(std::ref(work));
  return token;
}

Generation start_generation(const Generator& generator, const std::vector<int64_t>& prompt,
                            std::optional<int64_t> max_tokens, double repetition_penalty, double temperature,
                            int64_t top_k, double top_p, double min_p, std::optional<uint64_t> seed,
                            std::vector<int64_t> stop_ids) {
  return generator.start(
      prompt, {max_tokens, repetition_penalty, temperature, top_k, top_p, min_p, seed, std::move(stop_ids)});
}

const char* finish_name(const Generation& generation) {
  const Finish finish = generation.finish();
  return finish == Finish::running ? "running" : finish == Finish::stop ? "stop" : "length";
}

}  // namespace

void define_generation(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace nb::literals;
  nb::class_<State>(module, "State")
      .def("length", &State::length)
      .def("is_in_place", &State::is_in_place)
      .def("rewind", &State::rewind, nb::call_guard<WithoutGil>())
      .def("clone", &State::clone, nb::call_guard<WithoutGil>());
  nb::class_<Generation>(module, "Generation")
      .def("next", next_token)
      .def("finish", finish_name)
      .def("reused", &Generation::reused)
      .def("close", &Generation::close);
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<const Model&, int64_t>())
      .def("start", start_generation, "ids"_a, nb::kw_only(), "max_tokens"_a = nb::none(),
           "repetition_penalty"_a = 1.0, "temperature"_a = 0.0, "top_k"_a = 0, "top_p"_a = 1.0,
           "min_p"_a = 0.0, "seed"_a = nb::none(), "stop_ids"_a = std::vector<int64_t>());
}

}  // namespace plait::python
