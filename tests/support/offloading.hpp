// Sharing a graph out among mock devices and the CPU.
#pragma once

#include "plan/placement/pipeline.hpp"
#include "support/mock_device.hpp"
#include "support/running.hpp"

namespace plait::testing {

/// Of a copy of the graph, with reference kernels on the CPU: so every result has the reference's very bits.
inline Pipeline offload(const Graph& graph, std::initializer_list<const Mock*> mocks,
                        FallBack::Policy policy = FallBack::Policy::warn) {
  std::vector<std::shared_ptr<Backend>> owned;
  std::vector<const Backend*> backends;
  for (const Mock* mock : mocks)
    backends.push_back(owned.emplace_back(use_device(mock->name).make_backend()).get());
  return {graph.clone(), backends, {policy, [] { return std::unique_ptr<Backend>(); }}};
}

inline Tensors run(const Pipeline& pipeline, const Tensors& inputs, const RunSettings& settings = {}) {
  Tensors outputs(pipeline.output_wires().size());
  pipeline.run(inputs, outputs, settings);
  return outputs;
}

inline void expect_as_on_cpu(const Pipeline& pipeline, const Graph& graph, const Tensors& inputs) {
  const Tensors found = run(pipeline, inputs), expected = run(*reference_program(graph), inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(difference(found[i], expected[i], 0), "") << "output " << i;
    for (size_t j = 0; j < i; ++j) EXPECT_NE(found[i].data(), found[j].data());
  }
}

}  // namespace plait::testing
