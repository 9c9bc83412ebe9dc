#include "plan/placement/partitions.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "plan/placement/grouping.hpp"

namespace plait {
namespace {

using Positions = std::vector<size_t>;

/// For each node, those that must run before it. Shape arithmetic is looked through, to the nodes whose
/// shapes it reads.
std::vector<Positions> find_sources(const Assignments& assignments) {
  std::vector<Positions> sources(assignments.size());
  for (size_t i = 0; i < assignments.size(); ++i) {
    Positions& list = sources[i];
    for (const Value* input : assignments[i].node->inputs) {
      if (input == nullptr || input->producer == nullptr) continue;
      const size_t producer = assignments.position(*input->producer);
      if (assignments[producer].on_host) {
        list.insert(list.end(), sources[producer].begin(), sources[producer].end());
      } else {
        list.push_back(producer);
      }
    }
    std::sort(list.begin(), list.end());
    list.erase(std::unique(list.begin(), list.end()), list.end());
  }
  return sources;
}

Grouping merge_neighbours(const Assignments& assignments) {
  const std::vector<Positions> sources = find_sources(assignments);
  Grouping grouping(assignments.size());
  std::vector<std::pair<size_t, size_t>> inner_edges;
  for (size_t to = 0; to < assignments.size(); ++to) {
    if (assignments[to].on_host) continue;
    for (const size_t from : sources[to]) {
      grouping.connect(from, to);
      const Backend* backend = assignments[to].backend;
      if (backend != nullptr && backend == assignments[from].backend) inner_edges.emplace_back(from, to);
    }
  }
  for (size_t i = 0; i < assignments.size(); ++i) {
    if (!assignments[i].joins_reader) continue;
    grouping.merge(i, assignments.position(*assignments[i].node->output()->only_reader()));
  }
  // A merge that a third group stood in the way of may succeed once that has joined either end.
  for (bool merged = true; merged;) {
    merged = false;
    for (const auto& [from, to] : inner_edges) merged = grouping.merge(from, to) || merged;
  }
  return grouping;
}

/// The nodes of each partition, in an order in which the partitions can run. The CPU's nodes go together if
/// they have as many devices' partitions in a row before them, and as many after. That makes no cycle, and
/// leaves apart what can run while a device works.
std::vector<Positions> gather(const Assignments& assignments) {
  Grouping grouping = merge_neighbours(assignments);
  const Positions groups = grouping.in_order();
  const auto on_device = [&](size_t group) { return assignments[group].backend != nullptr ? 1 : 0; };
  std::vector<int64_t> before(assignments.size()), after(assignments.size());
  for (const size_t group : groups) {
    for (const size_t next : grouping.successors(group)) {
      before[next] = std::max(before[next], before[group] + on_device(group));
    }
  }
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    for (const size_t next : grouping.successors(*group)) {
      after[*group] = std::max(after[*group], after[next] + on_device(next));
    }
  }
  std::map<std::tuple<int64_t, int, int64_t>, Positions> partitions;
  for (size_t i = 0; i < assignments.size(); ++i) {
    if (assignments[i].on_host) continue;
    const size_t group = grouping.group_of(i);
    const int64_t rank = on_device(group) != 0 ? static_cast<int64_t>(group) : -after[group];
    partitions[{before[group], on_device(group), rank}].push_back(i);
  }
  std::vector<Positions> result;
  result.reserve(partitions.size());
  for (auto& partition : partitions) result.push_back(std::move(partition.second));
  return result;
}

/// A graph that one device takes whole is one partition, even if it falls into pieces: the host then waits
/// once.
std::vector<Positions> group_nodes(const Assignments& assignments) {
  Positions all;
  for (size_t i = 0; i < assignments.size(); ++i) {
    if (assignments[i].on_host) continue;
    if (!all.empty() && assignments[i].backend != assignments[all[0]].backend) return gather(assignments);
    all.push_back(i);
  }
  return all.empty() ? std::vector<Positions>() : std::vector<Positions>{all};
}

/// Adds the shape arithmetic behind `members` and `outputs`, and finds the inputs.
Subgraph complete(const Assignments& assignments, const Positions& members,
                  std::vector<const Value*> outputs) {
  std::set<size_t> positions(members.begin(), members.end());
  Positions pending = members;
  Subgraph part;
  std::set<const Value*> taken;
  const auto need = [&](const Value* value) {
    if (value == nullptr || value->is_constant()) return;
    if (value->producer != nullptr) {
      const size_t producer = assignments.position(*value->producer);
      if (assignments[producer].on_host && positions.insert(producer).second) pending.push_back(producer);
      if (positions.contains(producer)) return;
    }
    if (taken.insert(value).second) part.inputs.push_back(value);
  };
  for (const Value* output : outputs) need(output);
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const Value* input : assignments[pending[next]].node->inputs) need(input);
  }
  for (const size_t position : positions) part.nodes.push_back(assignments[position].node);
  part.outputs = std::move(outputs);
  return part;
}

}  // namespace

std::vector<Partition> find_partitions(const Graph& graph, const Assignments& assignments) {
  std::vector<Partition> partitions;
  Positions partition_of(assignments.size());
  for (const Positions& members : group_nodes(assignments)) {
    for (const size_t position : members) partition_of[position] = partitions.size();
    partitions.push_back({assignments[members[0]].backend, complete(assignments, members, {})});
  }
  const auto outputs_beside = [&](const Value* value) -> std::vector<const Value*>& {
    return partitions[partition_of[assignments.position(*value->producer)]].part.outputs;
  };

  // Inputs, constants and shapes that the graph gives out need no device, and pass through a last partition.
  std::vector<const Value*> passed;
  for (const Value* output : graph.outputs()) {
    const bool is_computed = output->producer != nullptr && !assignments.is_on_host(output);
    (is_computed ? outputs_beside(output) : passed).push_back(output);
  }
  if (!passed.empty()) partitions.push_back({nullptr, complete(assignments, {}, std::move(passed))});

  std::vector<bool> given(graph.value_count());
  for (const Partition& partition : partitions) {
    for (const Value* input : partition.part.inputs) {
      if (input->producer == nullptr || input->is_output || given[input->id]) continue;
      given[input->id] = true;
      outputs_beside(input).push_back(input);
    }
  }
  return partitions;
}

}  // namespace plait
