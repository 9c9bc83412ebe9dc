#include "passes/folding_allowance.hpp"

#include <unordered_map>

#include "base/fuzzing.hpp"
#include "ops/control/flow.hpp"

namespace plait::passes {
namespace {

constexpr int64_t free_bytes = lowered_for_fuzzing(int64_t{256} << 20);
constexpr int64_t free_elements = lowered_for_fuzzing(int64_t{128} << 20);
// Unpacking, scaling and transposing a weight of 4 bits touches less.
constexpr int64_t elements_per_byte = 64;

constinit thread_local FoldingAllowance* outermost = nullptr;

/// Values may share their elements. Those count twice at most: each branch of an If folds a weight for
/// itself.
int64_t graph_constant_bytes(const Graph& graph, std::unordered_map<const void*, int>& uses) {
  int64_t bytes = 0;
  std::vector<bool> counted(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      if (input == nullptr || !input->is_constant() || counted[input->id]) continue;
      counted[input->id] = true;
      if (++uses[input->fact.constant.data()] <= 2)
        bytes += static_cast<int64_t>(input->fact.constant.bytes());
    }
    if (const Flow* flow = as_flow(*node.op)) {
      for (const auto& body : flow->bodies()) bytes += graph_constant_bytes(*body, uses);
    }
  }
  return bytes;
}

}  // namespace

FoldingAllowance::FoldingAllowance(const Graph& graph) {
  if (outermost != nullptr) return;
  std::unordered_map<const void*, int> uses;
  const int64_t given = graph_constant_bytes(graph, uses);
  bytes = free_bytes + max_widening * given;
  elements = free_elements + elements_per_byte * given;
  outermost = this;
}

FoldingAllowance::~FoldingAllowance() {
  if (outermost == this) outermost = nullptr;
}

FoldingAllowance& FoldingAllowance::current() { return *outermost; }

}  // namespace plait::passes
