// Running a graph by the reference kernels and by the tuned ones, and holding the two against each other.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "kernels/machine.hpp"
#include "plan/run/program.hpp"
#include "support/network.hpp"

namespace plait::testing {

using Tensors = std::vector<Tensor>;

/// Of a copy of the graph, as it stands.
std::unique_ptr<Program> reference_program(const Graph& graph);

/// Each SIMD target that the processor runs, without its matrix units.
std::vector<kernels::Machine> plain_machines(int64_t cache_bytes = 0);
/// Each of their matrix units, forced; and the models of those instructions on the best target.
std::vector<kernels::Machine> unit_machines(int64_t cache_bytes = 0);
/// Such as "avx2+plain".
std::string name_of(const kernels::Machine& machine);

/// Of a copy that has been through every rewrite.
std::unique_ptr<Program> tuned_program(const Graph& graph,
                                       const kernels::Machine& machine = plain_machines().front());

Tensors run(const Program& program, const Tensors& inputs, const RunSettings& settings = {});

/// Empty if they agree. With a `scale` of 0, or for types other than float32, they must have the same bits.
std::string difference(const Tensor& found, const Tensor& expected, double scale);

/// Counts the steps of each kernel, and the plans made.
struct Census final : RunObserver {
  void specialised(Clock::time_point /*start*/, Clock::time_point /*end*/) override { ++plans; }
  void stepped(const StepInfo& step, Clock::time_point /*start*/, Clock::time_point /*end*/) override {
    ++steps[step.kernel];
  }

  int plans = 0;
  std::map<std::string_view, int> steps;
};

/// Expects the reference's outputs from each SIMD target and each matrix unit, within a tolerance that
/// follows from their norm and the inputs', and the same bits at any number of threads. Inputs are read-only,
/// and lie against pages that fault. Returns, for each kernel, the fewest steps that a plain target took with
/// it in one run.
std::map<std::string_view, int> expect_as_reference(const Graph& graph,
                                                    const std::vector<Tensors>& input_sets,
                                                    int64_t cache_bytes = 0);

inline std::map<std::string_view, int> expect_as_reference(const Network& network) {
  return expect_as_reference(network.graph, {network.inputs});
}

/// Calls `body(network)` with a new network for each seed, until one fails.
template <class Body>
void for_seeds(unsigned count, const Body& body) {
#if defined(__SANITIZE_THREAD__)
  count = (count + 3) / 4;  // it is 50 times as slow, and a race does not hang on a rare shape
#endif
  for (unsigned seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Network network(seed);
    body(network);
  }
}

}  // namespace plait::testing
