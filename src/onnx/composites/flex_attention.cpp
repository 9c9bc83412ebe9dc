#include "onnx/composites/flex_attention.hpp"

#include "onnx/composites/heads.hpp"
#include "ops/math/cast.hpp"

namespace plait::onnx {

Values flex_attention(NodeBuilder& node, FunctionRef<Value*(std::string_view, Value*)> modify) {
  node.require_arity(3, 3, 1);
  const DataType given = node.input(0)->fact.type,
                 type = take_type(node.attributes, "softmax_precision", working_type(given));
  const auto scale = node.attributes.take<float>("scale");
  node.require_no_attributes();
  const FormulaBuilder make(node);
  for (const Value* input : node.inputs) known_rank(input, "an input", 4, 4);
  Value* const queries = make.cast(node.input(0), working_type(given));
  const auto for_each_query_head = [&](Value* x) {
    Value *const heads = make.size(queries, 1), *const one = make.size(1);
    Value* const copies = make("Expand", {make.unsqueeze(make.cast(x, queries->fact.type), {2}),
                                          make.list({make("Div", {heads, make.size(x, 1)}), one, one})});
    return make.reshape(copies, {make.size(x, 0), heads, make.size(x, 2), make.size(x, 3)});
  };
  Value* const factor =
      scale ? make.number(*scale, queries->fact.type)
            : make("Reciprocal", {make("Sqrt", {make.cast(make.size(queries, 3), queries->fact.type)})});
  Value* const products =
      make("MatMul", {queries, make.transpose(for_each_query_head(node.input(1)), {0, 1, 3, 2})});
  Value* const scores = modify("score_mod", make.cast(make("Mul", {products, factor}), type));
  Value* const shares = scores != nullptr ? modify("prob_mod", make("Softmax", {scores})) : nullptr;
  if (shares == nullptr) return {};
  return {make.cast(
      make("MatMul", {make.cast(shares, queries->fact.type), for_each_query_head(node.input(2))}), given)};
}

}  // namespace plait::onnx
