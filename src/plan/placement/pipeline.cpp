// Sharing a graph out at load, and telling where each node went. pipeline_run.cpp runs the stages.
#include "plan/placement/pipeline.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "device/host.hpp"
#include "plan/placement/partitions.hpp"

namespace plait {
namespace {

std::vector<size_t> counting(size_t first, size_t count) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::vector<std::pair<std::string, std::string>> origins_of(const Node& node) {
  if (!node.origins.empty()) return node.origins;
  return {{node.name, std::string(node.op->name())}};
}

/// Of all the nodes in a node's bodies.
std::vector<std::pair<std::string, std::string>> origins_inside(const Program& program, const Node& node) {
  std::vector<std::pair<std::string, std::string>> all;
  for (const Program* body : program.bodies(node)) {
    for (const Node& inner : body->graph().nodes()) {
      for (const auto& origins : {origins_of(inner), origins_inside(*body, inner)})
        all.insert(all.end(), origins.begin(), origins.end());
    }
  }
  return all;
}

/// Names the first node of each operator that falls back. Empty if none does.
std::string sum_up(const Assignments& assignments) {
  constexpr size_t most_examples = 5;
  std::set<std::string_view> operators;
  std::string examples;
  size_t count = 0, total = 0;
  for (const Assignment& assignment : assignments) {
    if (!assignment.on_host) ++total;
    if (assignment.reason.empty()) continue;
    ++count;
    if (!operators.insert(assignment.node->op->name()).second || operators.size() > most_examples) continue;
    examples +=
        fmt::format("{}{} [{}]", examples.empty() ? "" : ", ", assignment.node->label(), assignment.reason);
  }
  if (count == 0) return {};
  return fmt::format("{} of {} nodes are left to the CPU, {}{}", count, total, count > 1 ? "such as " : "",
                     examples);
}

/// A partition that waits for its turn to be compiled.
struct Piece {
  const Backend* backend;
  Graph graph;
  std::optional<Graph> spare;
  std::vector<size_t> input_wires, output_wires;
};

Piece cut_out(const Graph& whole, const Partition& partition, const Assignments& assignments,
              bool may_fall_back) {
  Piece piece{partition.backend,
              whole.subgraph(partition.part.nodes, partition.part.inputs, partition.part.outputs)};
  if (partition.backend == nullptr) return piece;
  if (may_fall_back && partition.backend->may_refuse()) {
    for (Node& node : piece.graph.nodes()) {
      for (Value* input : node.inputs) {
        if (input != nullptr) input->fact.constant = owned(input->fact.constant);
      }
    }
    piece.spare = piece.graph.clone();
  }
  auto original = partition.part.nodes.begin();
  for (Node& node : piece.graph.nodes())
    node.on_host = assignments[assignments.position(**original++)].on_host;
  return piece;
}

}  // namespace

Pipeline::Pipeline(Graph graph, const Backend* cpu) {
  const size_t inputs = graph.inputs().size(), outputs = graph.outputs().size();
  Stage& stage = stages_.emplace_back(std::move(graph), cpu);
  stage.input_wires = counting(0, inputs);
  stage.output_wires = output_wires_ = counting(inputs, outputs);
}

Pipeline::Pipeline(Graph graph, std::span<const Backend* const> devices, const FallBack& fall_back) {
  using Policy = FallBack::Policy;
  graph.remove_unused();
  const Assignments assignments(graph, devices);
  if (const std::string summary = sum_up(assignments); !summary.empty()) {
    require<DeviceError>(fall_back.policy != Policy::forbid, "strict forbids a fall-back, but {}", summary);
    if (fall_back.policy == Policy::warn) warning_ = summary + "; placement() gives each node's reason";
  }
  for (const Assignment& assignment : assignments) {
    if (assignment.reason.empty()) continue;
    for (Origin& origin : origins_of(*assignment.node))
      reasons_.emplace(std::move(origin), assignment.reason);
  }

  std::vector<Partition> partitions = find_partitions(graph, assignments);
  if (partitions.size() == 1) {
    partitions[0].part.inputs.assign(graph.inputs().begin(), graph.inputs().end());
  } else {
    is_direct_ = false;
  }
  std::vector<size_t> wire_of(graph.value_count());
  for (const Value* input : graph.inputs()) wire_of[input->id] = wire_count_++;
  std::multimap<const Value*, size_t> made;
  std::vector<Piece> pieces;
  for (const Partition& partition : partitions) {
    Piece& piece =
        pieces.emplace_back(cut_out(graph, partition, assignments, fall_back.policy != Policy::forbid));
    for (const Value* input : partition.part.inputs) piece.input_wires.push_back(wire_of[input->id]);
    for (const Value* output : partition.part.outputs) {
      made.emplace(output, wire_count_);
      piece.output_wires.push_back(wire_of[output->id] = wire_count_++);
    }
  }
  for (const Value* output : graph.outputs())
    output_wires_.push_back(made.extract(made.lower_bound(output)).mapped());

  // From here on each weight has only its stages to hold it, and goes as soon as they have packed it.
  graph = {};
  const std::unique_ptr<Backend> cpu = fall_back.make_cpu();
  for (Piece& piece : pieces) {
    const Backend* backend = piece.backend != nullptr ? piece.backend : cpu.get();
    if (backend != nullptr) backend->rewrite(piece.graph);
    Stage& stage = stages_.emplace_back(std::move(piece.graph), backend);
    stage.keep_for_refusals(std::move(piece.spare), fall_back);
    stage.input_wires = std::move(piece.input_wires);
    stage.output_wires = std::move(piece.output_wires);
  }
}

std::string Pipeline::reason(const Stage& stage, const Origin& origin) const {
  if (stage.device() != host_name) return stage.refusal();
  const auto found = reasons_.find(origin);
  return found != reasons_.end() ? found->second : "";
}

std::string Pipeline::reason(const Stage& stage, const Node& node) const {
  return reason(stage, origins_of(node).front());
}

std::vector<Placement> Pipeline::placement() const {
  std::vector<Placement> result;
  // One node of the file may have become several.
  std::set<Origin> seen;
  for (const Stage& stage : stages_) {
    for (const Node& node : stage.program().graph().nodes()) {
      for (const Origin& origin : origins_of(node)) {
        if (!seen.insert(origin).second) continue;
        const std::string why = reason(stage, origin);
        result.push_back(
            {origin.first, origin.second, why.empty() ? stage.device() : std::string(host_name), why});
      }
      const std::string why = reason(stage, node);
      for (const Origin& origin : origins_inside(stage.program(), node)) {
        if (seen.insert(origin).second) result.push_back({origin.first, origin.second, stage.device(), why});
      }
    }
  }
  return result;
}

}  // namespace plait
