#include "plan/placement/claims.hpp"

#include <algorithm>

#include "device/started_device.hpp"
#include "graph/analysis.hpp"
#include "tensor/data_type.hpp"

namespace plait {
namespace {

/// Longer than any fused pattern, such as pad, convolution, bias, residual and activation.
constexpr size_t longest_chain = 8;

/// A large one is better left to a device that wants it: each plan would hold it, and each run upload it.
bool is_for_the_host(const Node& node, std::span<const Backend* const> backends) {
  if (has_small_outputs(node) || has_narrow_type(node)) return true;
  const Node* const chain[] = {&node};
  return std::ranges::none_of(node.outputs,
                              [](const Value* output) { return is_floating(output->fact.type); }) &&
         std::none_of(backends.begin(), backends.end(),
                      [&](const Backend* backend) { return backend->claim(chain).count > 0; });
}

}  // namespace

Assignments::Assignments(const Graph& graph, std::span<const Backend* const> backends)
    : positions_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    positions_[node.output()->id] = size();
    const auto is_known = [&](size_t i) {
      return node.inputs[i]->is_constant() || is_on_host(node.inputs[i]);
    };
    push_back(
        {.node = &node, .on_host = follows_from_shapes(node, is_known) && is_for_the_host(node, backends)});
  }
  for (const Backend* backend : backends) {
    for (Assignment& assignment : *this) {
      if (assignment.backend == nullptr && !assignment.on_host) offer(assignment, *backend);
    }
  }
}

/// Nothing else reads what passes along a chain, so any start of it can stay together without making a cycle.
std::vector<const Node*> Assignments::open_chain(const Node& first) const {
  std::vector<const Node*> chain{&first};
  while (chain.size() < longest_chain && chain.back()->outputs.size() == 1) {
    const Node* next = chain.back()->output()->only_reader();
    if (next == nullptr || next->op->is_dynamic() || has_narrow_type(*next)) break;
    const Assignment& assignment = (*this)[position(*next)];
    if (assignment.backend != nullptr || assignment.on_host) break;
    chain.push_back(next);
  }
  return chain;
}

void Assignments::offer(Assignment& first, const Backend& backend) {
  const std::vector<const Node*> chain = open_chain(*first.node);
  const Claim claim =
      first.node->op->is_dynamic()
          ? Claim{.reason = "control flow, sequences, strings and sizes that depend on data are the CPU's"}
      : has_narrow_type(*first.node) ? Claim{.reason = "it has a type that only the CPU knows"}
                                     : backend.claim(chain);
  const std::string& device = backend.device()->name();
  require<DeviceError>(claim.count <= chain.size(),
                       "the device '{}' claimed {} nodes from {} on, of {} offered", device, claim.count,
                       first.node->label(), chain.size());
  if (claim.count == 0) {
    first.reason += fmt::format("{}{}: {}", first.reason.empty() ? "" : "; ", device,
                                claim.reason.empty() ? "it gave no reason" : claim.reason);
  }
  for (size_t i = 0; i < claim.count; ++i) {
    (*this)[position(*chain[i])] = {
        .node = chain[i], .backend = &backend, .joins_reader = i + 1 < claim.count};
  }
}

}  // namespace plait
