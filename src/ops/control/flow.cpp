// What all control flow shares, and If and SequenceMap, which carry nothing from one body to the next.
#include "ops/control/flow.hpp"

#include "graph/body.hpp"
#include "ops/support/rules.hpp"

namespace plait {

void Flow::add_body(Graph body) {
  for (const Node& node : body.nodes()) {
    if (const Flow* inner = as_flow(*node.op))
      inner_loops_ = std::max(inner_loops_, inner->inner_loops_ + (inner->as<Loop>() != nullptr ? 1 : 0));
  }
  bodies_.push_back(std::make_shared<const Graph>(std::move(body)));
}

Flow::Facts Flow::outlines(std::span<const Fact* const> inputs, size_t count) const {
  Facts facts(count);
  for (size_t i = 0; i < count; ++i) {
    if (inputs[i] == nullptr) continue;
    facts[i] = outline(*inputs[i]);
    if (i >= first_capture) facts[i].constant = inputs[i]->constant;
  }
  return facts;
}

std::optional<Flow::Facts> Flow::try_body(size_t index, const Facts& inputs) const {
  try {
    return infer_outputs(*bodies_[index], inputs);
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

const Fact& Flow::body_output(size_t index, size_t body) const {
  return bodies_[body]->outputs()[index]->fact;
}

std::string_view If::name() const { return "If"; }
OpPtr If::without_bodies() const { return strip(*this); }
Flow::Facts If::body_inputs(std::span<const Fact* const> inputs) const {
  return outlines(inputs, inputs.size());
}

std::optional<size_t> If::taken_branch(const Fact& condition) {
  if (condition.constant.size() != 1) return std::nullopt;
  return only_integer(condition.constant, "the condition") != 0 ? 0 : 1;
}

void If::infer_types(const Inference& node) const {
  require_tensors(node, 0, 1);
  require_types(node, 0, types::only_bool, 1);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Fact &a = body_output(i, 0), &b = body_output(i, 1);
    require(a.type == b.type && content_of(a.kind) == content_of(b.kind),
            "output {} is {} in one branch and {} in the other", i, a, b);
    node.output(i) = {.type = a.type, .kind = is_optional(a.kind) ? a.kind : b.kind};
  }
}

void If::infer_shapes(const Inference& node) const {
  if (bodies().empty()) return;
  if (node.input(0).ranked) require_scalar(node.input(0), "the condition");
  const Facts inputs = body_inputs(node.inputs);
  const std::optional<size_t> taken = taken_branch(node.input(0));
  bool is_first = true;
  for (size_t branch = 0; branch < 2; ++branch) {
    // A branch that cannot run gives nothing, so the other's shapes stand.
    const auto results = taken.value_or(branch) == branch ? try_body(branch, inputs) : std::nullopt;
    if (!results) continue;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Fact& result = (*results)[i];
      if (is_first && result.ranked) node.output(i).set_shape(result.shape);
      widen(node.output(i), result);
    }
    is_first = false;
  }
}

void If::run(const DynamicArguments& node) const {
  node.runner->run_body(only_integer(node.input(0), "the condition") != 0 ? 0 : 1, node.inputs, node.outputs);
}

std::string_view SequenceMap::name() const { return "SequenceMap"; }
OpPtr SequenceMap::without_bodies() const { return strip(*this); }

Flow::Facts SequenceMap::body_inputs(std::span<const Fact* const> inputs) const {
  require(inputs[0]->kind == ValueKind::sequence, "input 0 is {}; expected a sequence", *inputs[0]);
  Facts facts = outlines(inputs, inputs.size());
  for (size_t i = 0; i < first_capture; ++i) {
    require(facts[i].is_tensor() || facts[i].kind == ValueKind::sequence,
            "input {} is {}; expected a sequence or a tensor", i, facts[i]);
    facts[i].kind = ValueKind::tensor;
  }
  return facts;
}

void SequenceMap::infer_types(const Inference& node) const {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    require(body_output(i).is_tensor(), "output {} of its body is {}; expected a tensor", i, body_output(i));
    node.output(i) = {.type = body_output(i).type, .kind = ValueKind::sequence};
  }
}

void SequenceMap::infer_shapes(const Inference& node) const {
  const auto items = bodies().empty() ? std::nullopt : try_body(0, body_inputs(node.inputs));
  if (!items) return;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if ((*items)[i].ranked) node.output(i).set_shape((*items)[i].shape);
  }
}

void SequenceMap::run(const DynamicArguments& node) const {
  const size_t length = node.input(0).items().size();
  for (size_t i = 1; i < first_capture; ++i) {
    const size_t other = node.input(i).items().size();
    require(!node.input(i).is_sequence() || other == length, "input {} has {} items, but input 0 has {}", i,
            other, length);
  }
  std::vector<Tensor> taken(node.inputs.begin(), node.inputs.end()), made(node.outputs.size());
  std::vector<std::vector<Tensor>> results(made.size());
  for (size_t item = 0; item < length; ++item) {
    for (size_t i = 0; i < first_capture; ++i) {
      if (node.input(i).is_sequence()) taken[i] = node.input(i).items()[item];
    }
    node.runner->run_body(0, taken, made);
    for (size_t i = 0; i < made.size(); ++i) results[i].push_back(std::move(made[i]));
  }
  for (size_t i = 0; i < made.size(); ++i)
    node.output(i) = Tensor::sequence(node.runner->output_fact(i).type, std::move(results[i]));
}

}  // namespace plait
