// Computing values before any run: for constant folding, and for shape arithmetic when specialising.
#include <algorithm>

#include "graph/graph.hpp"

namespace plait {

Tensor known_elements(const Fact& fact) {
  if (fact.constant) return fact.constant;
  const auto is_constant = [](Dim dim) { return dim.is_constant(); };
  if (fact.tracked.empty() || !std::all_of(fact.tracked.begin(), fact.tracked.end(), is_constant)) return {};
  const auto shape = fact.concrete_shape();
  if (!shape) return {};
  Tensor tensor(fact.type, *shape);
  for (size_t i = 0; i < tensor.size(); ++i) {
    if (fact.type == DataType::int64) {
      tensor.values<int64_t>()[i] = fact.tracked[i].value();
    } else {
      tensor.values<int32_t>()[i] = static_cast<int32_t>(fact.tracked[i].value());
    }
  }
  return tensor;
}

void evaluate(const Op& op, std::span<const Fact* const> inputs, std::span<Fact> outputs) {
  std::vector<Tensor> held(inputs.size());
  std::vector<TensorView> views(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (op.input_use(i) != InputUse::shape_only) held[i] = aligned(known_elements(*inputs[i]));
    views[i] = {inputs[i]->type, inputs[i]->concrete_shape().value(), held[i].data()};
  }
  bool empty = true;
  for (Fact& output : outputs) {
    output.constant = Tensor(output.type, output.concrete_shape().value());
    views.push_back(view_of(output.constant));
    empty = empty && output.constant.size() == 0;
  }
  const std::span<const TensorView> all(views);
  if (!empty) op.compute({all.first(inputs.size()), all.subspan(inputs.size())});
}

}  // namespace plait
