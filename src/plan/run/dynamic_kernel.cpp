#include "plan/run/dynamic_kernel.hpp"

#include "graph/body.hpp"
#include "ops/control/flow.hpp"
#include "passes/optimize.hpp"
#include "plan/run/segment.hpp"

namespace plait {
namespace {

/// A copy whose shapes are checked. It has every input of the original, but reads no constant through one.
Graph instantiate(const Graph& body, const Flow::Facts& facts) {
  // The node's outputs were inferred without any body that this refuses, so such a body must not run.
  infer_outputs(body, facts);
  Graph graph;
  std::vector<Value*> inputs;
  for (size_t i = 0; i < facts.size(); ++i) {
    Value* const input = graph.add_input(body.inputs()[i]->name, outline(facts[i]));
    inputs.push_back(facts[i].constant ? graph.add_constant(facts[i].constant) : input);
  }
  for (Value* output : splice(body, inputs, graph)) graph.add_output(output);
  return graph;
}

class Lender final : public Runner {
 public:
  Lender(const DynamicKernel& kernel, RunContext& context) : kernel_(kernel), context_(context) {}

  void run_body(size_t index, std::span<const Tensor> inputs, std::span<Tensor> outputs) override {
    context_.team.check_stop();
    const DynamicKernel::Body& body = kernel_.bodies()[index];
    require(body.program != nullptr, "{}", body.fault);
    body.program->run_body(inputs, outputs, context_);
  }

  const Graph* body(size_t index) const override {
    const auto& program = kernel_.bodies()[index].program;
    return program ? &program->graph() : nullptr;
  }

  const Fact& output_fact(size_t index) const override { return kernel_.node().output(index)->fact; }

 private:
  const DynamicKernel& kernel_;
  RunContext& context_;
};

/// The nodes after this one were optimised for its facts.
void require_as_promised(const Tensor& value, const Fact& fact, size_t index) {
  require(value || is_optional(fact.kind), "output {} holds nothing; expected {}", index, fact);
  if (!value || !has_own_shape(fact.kind) || !fact.ranked) return;
  const auto shape = value.shape();
  const bool fits = std::equal(shape.begin(), shape.end(), fact.shape.begin(), fact.shape.end(), may_equal);
  if (!fits) fail("output {} has shape {}; expected {}", index, Shape(shape), fact.shape);
}

std::vector<Shape> shapes_of(std::span<const Tensor> values) {
  std::vector<Shape> shapes;
  for (const Tensor& value : values) {
    if (value)
      shapes.push_back(value.is_sequence() ? Shape{std::ssize(value.items())} : Shape(value.shape()));
  }
  return shapes;
}

}  // namespace

DynamicKernel::DynamicKernel(Node& node, const Backend* backend, ConstantCopies& copies) : node_(node) {
  const Flow* const flow = as_flow(*node.op);
  if (flow == nullptr) return;
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back(input != nullptr ? &input->fact : nullptr);
  const Flow::Facts facts = flow->body_inputs(inputs);
  for (const Fact& fact : facts) moved_in_.push_back(static_cast<bool>(fact.constant));

  // Each original goes before its copy is compiled, so that a weight is freed as soon as it is packed.
  std::vector<std::shared_ptr<const Graph>> originals = flow->bodies();
  node.op = flow->without_bodies();
  for (auto& original : originals) {
    Body& body = bodies_.emplace_back();
    try {
      Graph graph = instantiate(*original, facts);
      original.reset();
      if (backend != nullptr) {
        backend->may_rewrite() ? optimize(graph, NarrowMatrices::keep) : fold_and_widen(graph);
        backend->rewrite(graph);
      }
      body.program = std::make_unique<const Program>(std::move(graph), backend, &copies);
    } catch (const ModelError& error) {
      body.fault = error.what();
    }
  }
}

void DynamicKernel::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                        RunContext& context) const {
  using Clock = RunObserver::Clock;
  // Control flow is seen through the steps of its bodies.
  RunObserver* const observer = bodies_.empty() ? context.settings.observer : nullptr;
  const auto start = observer != nullptr ? Clock::now() : Clock::time_point();
  Lender lender(*this, context);
  try {
    context.team.check_stop();
    as_dynamic(*node_.op)->run({inputs, outputs, &lender});
    for (size_t i = 0; i < outputs.size(); ++i) require_as_promised(outputs[i], node_.output(i)->fact, i);
  } catch (const Error&) {
    rethrow_with_context(node_.label(), Blame::input);
  }
  if (observer == nullptr) return;
  const auto end = Clock::now();
  observer->stepped({.id = context.steps_done++,
                     .node = &node_,
                     .kernel = "dynamic",
                     .inputs = shapes_of(inputs),
                     .outputs = shapes_of(outputs)},
                    start, end);
}

}  // namespace plait
