#include "backends/plugin/onnx_form.hpp"

#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/unary.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/generate.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/conv.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/quantized/integer_product.hpp"
#include "ops/quantized/quantize.hpp"
#include "ops/support/rules.hpp"

namespace plait::plugin {
namespace {

using Integers = std::vector<int64_t>;
using OnnxAttributes = std::optional<Attributes>;

Attributes with(std::initializer_list<std::pair<const char*, Attribute>> items) {
  Attributes attributes;
  for (const auto& [name, value] : items) attributes.set(name, value);
  return attributes;
}

/// An empty list is ONNX's default, and is left out.
void set_list(Attributes& attributes, const char* name, const Shape& first, const Shape& second = {}) {
  Integers values(first.begin(), first.end());
  values.insert(values.end(), second.begin(), second.end());
  if (!values.empty()) attributes.set(name, std::move(values));
}

void write_window(const Window& window, Attributes& attributes) {
  constexpr const char* modes[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
  set_list(attributes, "kernel_shape", window.kernel);
  set_list(attributes, "strides", window.strides);
  set_list(attributes, "dilations", window.dilations);
  set_list(attributes, "pads", window.pads_begin, window.pads_end);
  if (window.auto_pad != Window::AutoPad::none)
    attributes.set("auto_pad", std::string(modes[static_cast<size_t>(window.auto_pad)]));
}

OnnxAttributes attributes_of(const Conv& op) {
  Attributes attributes = with({{"group", op.groups}});
  write_window(op.window, attributes);
  return attributes;
}

OnnxAttributes attributes_of(const Unary& op) {
  using enum Unary::Kind;
  if (op.kind == gelu_tanh) return with({{"approximate", std::string("tanh")}});
  if (op.kind == silu) return with({{"alpha", op.alpha}});
  return op.kind == gelu || op.kind == hard_swish || op.kind == relu ? with({}) : OnnxAttributes();
}

OnnxAttributes attributes_of(const Binary& op) {
  using enum Binary::Kind;
  return op.kind == fmod || op.kind == shift_left || op.kind == shift_right ? OnnxAttributes() : with({});
}

OnnxAttributes attributes_of(const Reshape& op) {
  if (op.kind == Reshape::Kind::flatten) return with({{"axis", op.axis}});
  return op.allow_zero ? with({{"allowzero", int64_t{1}}}) : with({});
}

OnnxAttributes attributes_of(const Transpose& op) {
  Attributes attributes;
  set_list(attributes, "perm", op.perm);
  return attributes;
}

OnnxAttributes attributes_of(const LayerNorm& op) {
  return with(
      {{"axis", op.axis}, {"epsilon", op.epsilon}, {"stash_type", static_cast<int64_t>(op.statistics_type)}});
}

OnnxAttributes attributes_of(const DequantizeLinear& op) {
  return with({{"axis", op.granularity.axis},
               {"block_size", op.granularity.block_size},
               {"output_dtype", static_cast<int64_t>(op.output_type)}});
}

OnnxAttributes attributes_of(const ConvInteger& op) { return attributes_of(op.conv); }
OnnxAttributes attributes_of(const QLinearConv& op) { return attributes_of(op.conv); }
OnnxAttributes attributes_of(const MatMulInteger& /*op*/) { return with({}); }
OnnxAttributes attributes_of(const QLinearMatMul& /*op*/) { return with({}); }
OnnxAttributes attributes_of(const Where& /*op*/) { return with({}); }
OnnxAttributes attributes_of(const Slice& /*op*/) { return with({}); }
OnnxAttributes attributes_of(const Concat& op) { return with({{"axis", op.axis}}); }
OnnxAttributes attributes_of(const Gather& op) { return with({{"axis", op.axis}}); }
OnnxAttributes attributes_of(const Cast& op) { return with({{"to", static_cast<int64_t>(op.to)}}); }
OnnxAttributes attributes_of(const ShapeOf& op) { return with({{"start", op.start}, {"end", op.end}}); }

template <class First, class... Rest>
OnnxAttributes attributes_of_one(const Op& op) {
  if (const First* const found = op.as<First>()) return attributes_of(*found);
  if constexpr (sizeof...(Rest) > 0) return attributes_of_one<Rest...>(op);
  return std::nullopt;
}

/// True if a plug-in, which knows PLAIT_PLUGIN_OPSET, would take the node for something else.
bool has_newer_meaning(const Node& node) {
  const std::string_view name = node.op->name();
  if (name == "HammingWindow") return true;
  if (name == "SpaceToDepth") return node.attributes && node.attributes->has("mode");
  const auto* binary = node.op->as<Binary>();
  const DataType type = node.output()->fact.type;
  if (binary == nullptr) return false;
  if (binary->kind == Binary::Kind::mod) return is_floating(type);
  return name == "BitShift" && !types::unsigned_integers.contains(type);
}

struct Windowed {
  std::string_view op;
  size_t weights;  ///< the input that gives the kernel's shape; 0 if none does
};

constexpr Windowed windowed[] = {{"Conv", 1},    {"ConvInteger", 1}, {"QLinearConv", 3},
                                 {"MaxPool", 0}, {"AveragePool", 0}, {"LpPool", 0}};

}  // namespace

std::optional<Attributes> onnx_attributes(const Node& node) {
  if (has_newer_meaning(node)) return std::nullopt;
  if (node.attributes) return *node.attributes;
  // Those that rewrites and the importer make from their structs. Any other stays on the CPU.
  return attributes_of_one<Conv, Unary, Binary, Reshape, Transpose, LayerNorm, Slice, Concat, Gather, Cast,
                           ShapeOf, Where, DequantizeLinear, ConvInteger, QLinearConv, MatMulInteger,
                           QLinearMatMul>(*node.op);
}

void resolve_window(std::string_view op, std::span<const Fact* const> inputs, Attributes& attributes) {
  const auto* const entry =
      std::find_if(std::begin(windowed), std::end(windowed), [&](const Windowed& x) { return x.op == op; });
  if (entry == std::end(windowed)) return;
  Window declared = Window::parse(attributes);
  // ONNX ignores ceil_mode under auto_pad, but would not under the pads that take its place.
  declared.ceil_mode = attributes.take_flag("ceil_mode") && declared.auto_pad == Window::AutoPad::none;
  if (declared.ceil_mode) attributes.set("ceil_mode", int64_t{1});

  Window resolved;
  for (size_t i = 0; i + 2 < inputs[0]->rank(); ++i) {
    const int64_t kernel =
        entry->weights != 0 ? inputs[entry->weights]->shape[i + 2].value() : declared.kernel[i];
    const WindowAxis axis = declared.resolve(i, inputs[0]->shape[i + 2].value(), kernel);
    resolved.kernel.push_back(axis.kernel);
    resolved.strides.push_back(axis.stride);
    resolved.dilations.push_back(axis.dilation);
    resolved.pads_begin.push_back(axis.pad_begin);
    resolved.pads_end.push_back(axis.pad_end);
  }
  write_window(resolved, attributes);
}

}  // namespace plait::plugin
