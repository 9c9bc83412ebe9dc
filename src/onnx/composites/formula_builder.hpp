// Builds one node of the file as a formula of plait's operators: `make("Add", {a, b})` adds a node. Sizes are
// lists of one integer, so a formula holds for shapes that only a run knows; what is known at load folds
// away.
#pragma once

#include "onnx/import/node_builder.hpp"

namespace plait::onnx {

class FormulaBuilder {
 public:
  using Settings = std::initializer_list<std::pair<const char*, Attribute>>;

  explicit FormulaBuilder(const NodeBuilder& node) : node_(node) {}

  Value* operator()(std::string_view op_type, Values inputs, Settings settings = {}) const;
  Value* operator()(OpPtr op, Values inputs) const { return node_.add(std::move(op), std::move(inputs)); }
  /// For an operator with several outputs.
  Values several(size_t count, std::string_view op_type, Values inputs, Settings settings = {}) const;

  Value* size(int64_t value) const { return node_.integers({value}); }
  /// A negative axis counts from the end.
  Value* size(Value* x, int64_t axis) const;
  Value* list(Values sizes) const;
  Value* number(float value, DataType type = DataType::float32) const { return node_.scalar(value, type); }

  /// These two return `x` itself if they would change nothing. A cast of null is null.
  Value* cast(Value* x, DataType type) const;
  Value* unsqueeze(Value* x, const std::vector<int64_t>& axes) const;

  Value* reshape(Value* x, Values sizes) const;
  Value* reshape_like(Value* x, Value* other) const;
  Value* transpose(Value* x, std::vector<int64_t> order) const;
  /// A null `end` takes the rest.
  Value* slice(Value* x, int64_t axis, Value* start, Value* end, int64_t step = 1) const;
  /// 0, 1, ... up to `count`.
  Value* range(Value* count) const;
  /// a + b, where either may be null for 0.
  Value* sum(Value* a, Value* b) const;

 private:
  const NodeBuilder& node_;
};

/// For a formula that differs from rank to rank. Throws UnsupportedError if the rank is not known at load.
size_t known_rank(const Value* value, std::string_view what);
/// This form also throws Invalid unless the rank is in the range.
size_t known_rank(const Value* value, std::string_view what, size_t least, size_t most);

/// Whether the file names this output of the node.
bool is_wanted(const NodeBuilder& node, size_t output);

/// A positive integer; `fallback` if it is missing, unless that is null.
int64_t take_count(Attributes& attributes, std::string_view name, std::optional<int64_t> fallback = {});

}  // namespace plait::onnx
