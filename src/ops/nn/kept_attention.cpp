#include "ops/nn/kept_attention.hpp"

#include "ops/support/rules.hpp"

namespace plait {

std::string_view KeptAttention::name() const { return "KeptAttention"; }

void KeptAttention::infer_types(const Inference& node) const { node.output().type = DataType::float32; }

void KeptAttention::infer_shapes(const Inference& node) const {
  require_rank(node.input(queries), 4, "the query");
  require_rank(node.input(new_keys), 4, "the key");
  const Dims& shape = node.input(queries).shape;
  const Dim batch = shape[0], heads = shape[1], steps = shape[2], tokens = node.input(new_keys).shape[2];
  require_shape(node.input(queries), {batch, heads, steps, keys.size}, "the query");
  require_shape(node.input(new_keys), {batch, keys.heads, tokens, keys.size}, "the key");
  require_shape(node.input(new_values), {batch, values.heads, tokens, values.size}, "the value");
  node.output().set_shape({batch, heads, steps, values.size});
}

void KeptAttention::compute(const Arguments& /*node*/) const {
  fail<Error>("KeptAttention runs only on the CPU's kernel");
}

}  // namespace plait
