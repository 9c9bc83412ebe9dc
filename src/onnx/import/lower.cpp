// The operators that exist only in files: each becomes a constant, or other operators.
#include "onnx/import/lower.hpp"

#include <algorithm>

#include "graph/constants.hpp"
#include "onnx/composites/composites.hpp"
#include "onnx/import/lower_flow.hpp"
#include "onnx/import/upgrade.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/registry.hpp"
#include "ops/text/on_strings.hpp"

namespace plait::onnx {

// Each is defined at the end of its file in composites/.
extern const CompositeTable general_composites, language_composites, unofficial_composites,
    microsoft_composites, microsoft_attention_composites, quantized_composites, transformer_composites;
extern const CompositeTable mixture_composites, tree_composites, linear_composites, feature_composites,
    encoder_composites, ngram_composites, experimental_composites, fused_composites;

namespace {

Tensor take_constant(Attributes& attributes) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (auto tensor = attributes.take<Tensor>(name)) return *tensor;
  }
  if (const auto value = attributes.take<float>("value_float")) return scalar_tensor(*value);
  if (const auto value = attributes.take<int64_t>("value_int")) return scalar_tensor(*value);
  if (const auto values = attributes.take<std::vector<float>>("value_floats")) return list_tensor(*values);
  if (const auto values = attributes.take<std::vector<int64_t>>("value_ints")) return list_tensor(*values);
  if (auto value = attributes.take<std::string>("value_string"))
    return with_shape(string_list({std::move(*value)}), {});
  if (const auto values = attributes.take<std::vector<std::string>>("value_strings"))
    return string_list(*values);
  fail("it has no value");
}

Values lower_constant(NodeBuilder& node) {
  node.require_arity(0, 0, 1);
  Tensor tensor = take_constant(node.attributes);
  require(node.attributes.empty(), "it has more attributes than its one value");
  return {node.graph.add_constant(std::move(tensor))};
}

bool is_constant_zero(const Value* value) {
  if (value == nullptr || value->fact.constant.size() != 1) return false;
  const auto* const bytes = static_cast<const char*>(value->fact.constant.data());
  return std::all_of(bytes, bytes + value->fact.constant.bytes(), [](char byte) { return byte == 0; });
}

Values lower_dropout(NodeBuilder& node) {
  node.require_arity(1, 3, 2);
  node.attributes.take<float>("ratio");
  const auto seed = node.attributes.take<int64_t>("seed");
  node.attributes.take<int64_t>("is_test");
  node.require_no_attributes();
  const Value* const training = node.optional_input(2);
  if (training != nullptr && !is_constant_zero(training) && !is_constant_zero(node.optional_input(1)))
    return training_dropout(node, seed);
  Value* const x = node.input(0);
  Values outputs{node.add("Identity", {x})};
  if (node.output_count == 2) {
    const DataType mask_type = node.source.opset < 10 ? x->fact.type : DataType::boolean;
    outputs.push_back(node.add("Expand", {node.scalar(1, mask_type), node.add("Shape", {x})}));
  }
  return outputs;
}

Values lower_cast(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Attributes attributes = node.attributes;
  const DataType to = find_op(onnx_domain, "Cast")->parse(attributes)->as<Cast>()->to;
  if (to != DataType::string && node.input(0)->fact.type != DataType::string) return node.emit();
  if (!is_narrow_float(to)) return {node.add(make_string_cast(to), node.inputs)};
  node.inputs = {node.add(make_string_cast(DataType::float64), node.inputs)};
  return node.emit();
}

Values lower_cast_like(NodeBuilder& node) {
  node.require_arity(2, 2, 1);
  node.attributes.set("to", static_cast<int64_t>(node.input(1)->fact.type));
  node.inputs.pop_back();
  node.op_type = "Cast";
  return lower_cast(node);
}

template <Binary::Kind kind>
Values lower_variadic(NodeBuilder& node) {
  node.require_arity(1, OpEntry::many, 1);
  node.require_no_attributes();
  Value* result = node.input(0);
  if (node.inputs.size() == 1) return {node.add("Identity", {result})};
  for (size_t i = 1; i < node.inputs.size(); ++i)
    result = node.add(std::make_shared<Binary>(kind), {result, node.input(i)});
  return {result};
}

Values lower_mean(NodeBuilder& node) {
  Value* const sum = lower_variadic<Binary::Kind::add>(node)[0];
  return {node.add("Div", {sum, node.scalar(static_cast<float>(node.inputs.size()), sum->fact.type)})};
}

constexpr Composite lowerings[] = {
    {"Cast", lower_cast},
    {"CastLike", lower_cast_like},
    {"Constant", lower_constant},
    {"Dropout", lower_dropout},
    {"Identity", lower_identity},
    {"If", lower_if},
    {"Loop", lower_loop},
    {"Max", lower_variadic<Binary::Kind::max>},
    {"Mean", lower_mean},
    {"Min", lower_variadic<Binary::Kind::min>},
    {"Optional", lower_optional},
    {"Scan", lower_scan},
    {"SequenceMap", lower_sequence_map},
    {"Sum", lower_variadic<Binary::Kind::add>},
};

constexpr CompositeTable own_composites{lowerings};

constexpr Composite preview_entries[] = {{"FlexAttention", lower_flex_attention}};
constexpr CompositeTable preview_composites{preview_entries, preview_domain};

const Composite* find_composite(const NodeProto& node) {
  for (const CompositeTable* table :
       {&own_composites, &general_composites, &microsoft_composites, &microsoft_attention_composites,
        &quantized_composites, &transformer_composites, &language_composites, &unofficial_composites,
        &mixture_composites, &tree_composites, &linear_composites, &feature_composites, &encoder_composites,
        &ngram_composites, &experimental_composites, &fused_composites, &preview_composites}) {
    if (table->domain != node.domain) continue;
    const auto found = std::ranges::find(table->entries, node.op_type, &Composite::op_type);
    if (found != table->entries.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

bool is_supported(const NodeProto& node) {
  const bool is_onnx = node.domain == onnx_domain;
  if (is_onnx && node.opset < oldest_opset(node.op_type)) return false;
  return find_composite(node) != nullptr ||
         find_op(node.domain, is_onnx ? newest_name(node.op_type) : node.op_type) != nullptr;
}

Values lower(NodeBuilder& node) {
  // A hint about memory, which most operators had until opset 6.
  if (node.source.opset < 6) node.attributes.take<std::vector<int64_t>>("consumed_inputs");
  if (const Composite* composite = find_composite(node.source)) return composite->build(node);
  return node.source.domain == onnx_domain ? upgrade(node) : node.emit(node.source.domain);
}

}  // namespace plait::onnx
