#include "passes/fold_constants.hpp"

#include <algorithm>

#include "base/checkpoint.hpp"
#include "base/fuzzing.hpp"
#include "graph/replace.hpp"
#include "ops/math/matmul.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"

namespace plait::passes {
namespace {

constexpr int64_t max_node_growth = lowered_for_fuzzing(int64_t{16} << 20);

int64_t constant_bytes(const Value* value) {
  return value != nullptr ? static_cast<int64_t>(value->fact.constant.bytes()) : 0;
}

/// The bytes of the constants that go when this node does.
int64_t freed_bytes(const Node& node) {
  int64_t bytes = 0;
  for (const Value* input : node.inputs) {
    if (input != nullptr && input->only_reader() != nullptr) bytes += constant_bytes(input);
  }
  return bytes;
}

struct Size {
  int64_t elements = 0, bytes = 0;
};

/// Of the node's results; none if they are too large to compute and keep.
std::optional<Size> affordable_size(const Node& node, const FoldingAllowance& left) {
  int64_t allowed = max_node_growth;
  for (const Value* input : node.inputs) allowed += max_widening * constant_bytes(input);
  allowed = std::min(allowed, left.bytes + freed_bytes(node));

  Size size;
  for (const Value* output : node.outputs) {
    const auto shape = output->fact.concrete_shape();
    const auto width = static_cast<int64_t>(size_of(output->fact.type));
    if (!shape || element_count(*shape) > (allowed - size.bytes) / width) return std::nullopt;
    size.elements += element_count(*shape);
    size.bytes += element_count(*shape) * width;
  }
  if (size.elements > std::max<int64_t>(left.elements, max_tracked_values)) return std::nullopt;
  return size;
}

bool has_known_inputs(const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* const input = node.inputs[i];
    if (input == nullptr || input->is_constant()) continue;
    if (node.op->input_use(i) != InputUse::shape_only || !input->fact.concrete_shape()) return false;
  }
  return true;
}

/// A table of embeddings that is the output layer's matrix too. A product can read it transposed, so folding
/// would only make a second copy of a language model's largest weight.
bool transposes_tied_table(const Node& node) {
  if (node.op->as<Transpose>() == nullptr || node.output()->is_output) return false;
  const Value* table = node.input(0);
  const auto looks_up = [&](const Node* reader) {
    return reader->op->as<Gather>() != nullptr && reader->input(0) == table;
  };
  const auto multiplies = [&](const Node* reader) {
    return reader->op->as<MatMul>() != nullptr && !reader->input(0)->is_constant();
  };
  // Such a table has few readers, and searching all of a constant's for each of its Transposes is quadratic.
  const auto some_readers = std::span(table->readers).first(std::min<size_t>(table->readers.size(), 256));
  return table->fact.type == DataType::float32 && table->fact.rank() == 2 &&
         std::ranges::any_of(some_readers, looks_up) &&
         std::ranges::all_of(node.output()->readers, multiplies);
}

}  // namespace

ConstantFolder::ConstantFolder(Graph& graph) : graph_(graph), allowance_(graph) {}

std::vector<Tensor> ConstantFolder::results(const Node& node) {
  if (!node.op->is_foldable()) return {};
  const Fact& first = node.output()->fact;
  if (node.outputs.size() == 1) {
    if (Tensor tracked = known_elements(first)) return {std::move(tracked)};
  }
  if (!has_known_inputs(node) || transposes_tied_table(node)) return {};
  if (const auto shape = first.concrete_shape(); shape && node.op->as<Reshape>() != nullptr) {
    return {with_shape(node.input(0)->fact.constant, *shape)};
  }
  FoldingAllowance& left = FoldingAllowance::current();
  const std::optional<Size> size = affordable_size(node, left);
  if (!size) return {};

  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back(input != nullptr ? &input->fact : nullptr);
  std::vector<Fact> outputs(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = node.output(i)->fact;
  left.elements -= size->elements;  // a kernel counts a long copy for less than it is
  if (!finishes_within(left.elements, [&] { evaluate(*node.op, inputs, outputs); })) return {};
  left.bytes += freed_bytes(node) - size->bytes;
  std::vector<Tensor> tensors(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) tensors[i] = outputs[i].constant;
  return tensors;
}

bool ConstantFolder::fold(Node& node) {
  std::vector<Tensor> tensors;
  try {
    tensors = results(node);
  } catch (const Error&) {
    rethrow_with_context(node.label(), Blame::model);
  }
  if (tensors.empty()) return false;
  std::vector<Value*> constants;
  constants.reserve(tensors.size());
  for (Tensor& tensor : tensors) constants.push_back(graph_.add_constant(std::move(tensor)));
  replace_node(graph_, node, {constants});
  return true;
}

}  // namespace plait::passes
