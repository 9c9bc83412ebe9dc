#include "graph/print.hpp"

namespace plait {
namespace {

constexpr size_t max_printed_elements = 8;

template <class Items, class Describe>
std::string join(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(describe(item));
  return text;
}

std::string describe_constant(const Fact& fact) {
  if (fact.rank() > 1 || fact.constant.size() > max_printed_elements) return to_string(fact);
  std::string elements;
  if (const auto integers = fact.known_integers()) {
    elements = join(*integers, [](int64_t value) { return std::to_string(value); });
  } else if (fact.type == DataType::float32) {
    const Tensor tensor = aligned(fact.constant);
    elements = join(tensor.values<float>(), [](float value) { return fmt::format("{:g}", value); });
  } else {
    return to_string(fact);
  }
  return fact.rank() == 0 ? elements : fmt::format("[{}]", elements);
}

}  // namespace

std::string to_string(const Graph& graph, bool facts) {
  std::vector<size_t> numbers(graph.value_count());
  const auto describe = [&](const Value* value) -> std::string {
    if (value == nullptr) return "_";
    if (value->producer != nullptr) return fmt::format("%{}", numbers[value->id]);
    return value->is_constant() ? describe_constant(value->fact) : value->name;
  };
  std::string text;
  size_t count = 0;
  for (const Node& node : graph.nodes()) {
    for (const Value* output : node.outputs) numbers[output->id] = count++;
    text += fmt::format("{} = {}({})", join(node.outputs, describe), node.op->name(),
                        join(node.inputs, describe));
    if (facts)
      text.append(" : ").append(
          join(node.outputs, [](const Value* value) { return to_string(value->fact); }));
    text += '\n';
  }
  return text + "return " + join(graph.outputs(), describe);
}

}  // namespace plait
