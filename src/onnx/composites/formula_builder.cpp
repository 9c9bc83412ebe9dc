#include "onnx/composites/formula_builder.hpp"

#include "ops/math/cast.hpp"

namespace plait::onnx {

Value* FormulaBuilder::operator()(std::string_view op_type, Values inputs, Settings settings) const {
  return several(1, op_type, std::move(inputs), settings)[0];
}

Values FormulaBuilder::several(size_t count, std::string_view op_type, Values inputs,
                               Settings settings) const {
  NodeBuilder part = node_;
  part.op_type = op_type;
  part.inputs = std::move(inputs);
  part.output_count = count;
  part.attributes = {};
  for (const auto& [name, value] : settings) part.attributes.set(name, value);
  return part.emit();
}

Value* FormulaBuilder::size(Value* x, int64_t axis) const {
  if (x->fact.ranked && x->fact.dim(axis).is_constant()) return size(x->fact.dim(axis).value());
  return (*this)("Shape", {x}, {{"start", axis}, {"end", axis == -1 ? INT64_MAX : axis + 1}});
}

Value* FormulaBuilder::list(Values sizes) const { return (*this)("Concat", std::move(sizes), {{"axis", 0}}); }

Value* FormulaBuilder::cast(Value* x, DataType type) const {
  return x == nullptr || x->fact.type == type ? x : node_.add(std::make_shared<Cast>(type), {x});
}

Value* FormulaBuilder::unsqueeze(Value* x, const std::vector<int64_t>& axes) const {
  return axes.empty() ? x : (*this)("Unsqueeze", {x, node_.integers(axes)});
}

Value* FormulaBuilder::reshape(Value* x, Values sizes) const {
  return (*this)("Reshape", {x, list(std::move(sizes))}, {{"allowzero", 1}});
}

Value* FormulaBuilder::reshape_like(Value* x, Value* other) const {
  return reshape(x, {(*this)("Shape", {other})});
}

Value* FormulaBuilder::transpose(Value* x, std::vector<int64_t> order) const {
  return (*this)("Transpose", {x}, {{"perm", std::move(order)}});
}

Value* FormulaBuilder::slice(Value* x, int64_t axis, Value* start, Value* end, int64_t step) const {
  return (*this)("Slice", {x, start, end != nullptr ? end : size(INT64_MAX), size(axis), size(step)});
}

Value* FormulaBuilder::range(Value* count) const { return (*this)("Range", {size(0), count, size(1)}); }

Value* FormulaBuilder::sum(Value* a, Value* b) const {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  return (*this)("Add", {a, b});
}

size_t known_rank(const Value* value, std::string_view what) {
  require<UnsupportedError>(value->fact.ranked, "the rank of {} must be known at load", what);
  return value->fact.rank();
}

size_t known_rank(const Value* value, std::string_view what, size_t least, size_t most) {
  const size_t rank = known_rank(value, what);
  require(rank >= least && rank <= most, "{} has shape {}; expected rank {}{}", what, value->fact.shape,
          least, most > least ? fmt::format(" to {}", most) : "");
  return rank;
}

bool is_wanted(const NodeBuilder& node, size_t output) {
  return output < node.output_count && !node.source.outputs[output].empty();
}

int64_t take_count(Attributes& attributes, std::string_view name, std::optional<int64_t> fallback) {
  if (fallback && !attributes.has(name)) return *fallback;
  const auto count = attributes.take_required<int64_t>(name);
  require(count >= 1, "attribute '{}' is {}; expected 1 or more", name, count);
  return count;
}

}  // namespace plait::onnx
