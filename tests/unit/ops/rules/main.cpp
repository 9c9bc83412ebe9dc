// Usage: check_rules FOLDER. Checks the properties on each node of each model there. Prints a line for each
// counter-example, and then, for each operator, its name and how often each property was compared.
#include <filesystem>
#include <map>

#include "onnx/import/import.hpp"
#include "ops/registry.hpp"
#include "ops/support/elements.hpp"
#include "unit/ops/rules/properties.hpp"

namespace plait::testing {

std::vector<Fact> input_facts(const Node& node) {
  std::vector<Fact> facts;
  facts.reserve(node.inputs.size());
  for (const Value* input : node.inputs) facts.push_back(input != nullptr ? input->fact : Fact());
  return facts;
}

std::vector<const Fact*> pointers_to(const std::vector<Fact>& facts) {
  std::vector<const Fact*> pointers;
  pointers.reserve(facts.size());
  for (const Fact& fact : facts) pointers.push_back(fact.type != DataType::undefined ? &fact : nullptr);
  return pointers;
}

std::vector<Fact> compute(const Op& op, const std::vector<Fact>& inputs, size_t output_count) {
  std::vector<Fact> outputs(output_count);
  apply_rules(op, {pointers_to(inputs), outputs});
  evaluate(op, pointers_to(inputs), outputs);
  return outputs;
}

namespace {

struct Counts {
  int shapes = 0, axes = 0;
};

/// Gives a tensor of a concrete shape random elements, if it has none.
void invent_elements(Fact& fact, Random& random) {
  const auto shape = fact.concrete_shape();
  if (fact.constant || !shape || !fact.is_plannable()) return;
  fact.constant = Tensor(fact.type, *shape);
  for (size_t i = 0; i < fact.constant.size(); ++i) {
    const auto number = static_cast<double>(random() % 1000);
    write(view_of(fact.constant), static_cast<int64_t>(i),
          is_floating(fact.type) ? number / 250 - 2 : number / 500);
  }
}

void check_node(Node& node, Random& random, Counts& counts) {
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  if (!std::ranges::all_of(node.inputs, is_known)) return;
  counts.shapes += check_symbolic_shapes(node, random);
  if (!node.op->has_reference_kernel()) return;
  std::vector<Fact> outputs;
  try {
    outputs = compute(*node.op, input_facts(node), node.outputs.size());
  } catch (const Invalid&) {
    return;  // invented elements need not suit it
  }
  for (size_t i = 0; i < outputs.size(); ++i) node.output(i)->fact = Fact::of(outputs[i].constant);
  counts.axes += check_axis_use(node);
}

void check_models(const std::filesystem::path& folder) {
  std::map<std::string, Counts, std::less<>> counts;
  for (const OpEntry* entry : all_ops(onnx_domain)) counts[std::string(entry->name)];
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    Random random(std::hash<std::string>()(file.path().filename()));
    onnx::ImportedModel model = onnx::import_file(file.path());
    for (Value* input : model.graph.inputs()) invent_elements(input->fact, random);
    for (Node& node : model.graph.nodes()) {
      try {
        check_node(node, random, counts[std::string(node.op->name())]);
      } catch (const Error& error) {
        std::printf("wrong: %s, %s: %s\n", file.path().filename().c_str(), node.label().c_str(),
                    error.what());
      }
    }
  }
  for (const auto& [name, count] : counts) std::printf("%s %d %d\n", name.c_str(), count.shapes, count.axes);
}

}  // namespace
}  // namespace plait::testing

int main(int count, char** arguments) try {
  if (count == 2) plait::testing::check_models(arguments[1]);
  return count == 2 ? 0 : 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
