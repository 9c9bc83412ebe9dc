#include "plan/run/program.hpp"

#include "plan/kept/kept_sequences.hpp"
#include "plan/run/constant_copies.hpp"
#include "plan/run/interpreter.hpp"
#include "tensor/budget.hpp"

namespace plait {

Program::Program(Graph graph, const Backend* backend, ConstantCopies* outer)
    : graph_(std::move(graph)),
      kernels_(graph_.value_count()),
      arenas_(std::make_unique<ArenaPool>(backend != nullptr ? backend->device() : nullptr)) {
  graph_.remove_unused();
  // Cut first: a constant that has been packed and freed no longer looks like one.
  std::vector<Subgraph> parts = split_into_segments(graph_);
  // A body hands its outputs on by handle, and its plans depend on no input that it does not read.
  std::optional<Subgraph> whole = outer == nullptr ? as_one_segment(graph_, parts) : std::nullopt;
  ConstantCopies copies;
  compile(backend, outer != nullptr ? *outer : copies);

  const auto make_segment = [&](Subgraph part) {
    std::vector<const Kernel*> kernels;
    kernels.reserve(part.nodes.size());
    for (const Node* node : part.nodes) kernels.push_back(kernels_[node->output()->id].get());
    return std::make_unique<Segment>(std::move(part), kernels, backend);
  };
  if (whole) {
    whole_ = make_segment(std::move(*whole));
    return;
  }
  interpreter_ = std::make_unique<Interpreter>(graph_);
  for (Subgraph& part : parts) {
    if (part.is_dynamic()) {
      interpreter_->add(dynamic_kernel(*part.nodes[0]));
    } else {
      interpreter_->add(make_segment(std::move(part)));
    }
  }
  interpreter_->finish(graph_);
}

Program::~Program() = default;

/// Each constant is freed or copied as soon as its last reader has its kernel, so that the file's pages and
/// the packed weights are never all resident together.
void Program::compile(const Backend* backend, ConstantCopies& copies) {
  std::vector<size_t> seen(graph_.value_count());
  std::vector<size_t> packed(graph_.value_count());
  for (Node& node : graph_.nodes()) {
    std::unique_ptr<Kernel>& kernel = kernels_[node.output()->id];
    if (node.op->is_dynamic()) {
      kernel = std::make_unique<DynamicKernel>(node, backend, copies);
    } else if (backend != nullptr && !node.on_host) {
      kernel = backend->compile(node);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Value* input = node.inputs[i];
      if (input == nullptr || !input->is_constant()) continue;
      if (kernel && kernel->has_packed(i)) ++packed[input->id];
      if (++seen[input->id] < input->readers.size()) continue;
      const bool needed = input->is_output || packed[input->id] < input->readers.size();
      input->fact.constant = needed ? copies.own(input->fact.constant) : Tensor();
    }
  }
  for (Value* output : graph_.outputs()) output->fact.constant = copies.own(output->fact.constant);
}

const DynamicKernel& Program::dynamic_kernel(const Node& node) const {
  return static_cast<const DynamicKernel&>(*kernels_[node.output()->id]);
}

std::vector<const Program*> Program::bodies(const Node& node) const {
  std::vector<const Program*> programs;
  if (!node.op->is_dynamic()) return programs;
  for (const DynamicKernel::Body& body : dynamic_kernel(node).bodies()) {
    if (body.program) programs.push_back(body.program.get());
  }
  return programs;
}

void Program::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                  const RunSettings& settings) const {
  Team team(settings.threads, settings.stop);
  team.check_stop();
  const Budget budget(settings.memory_limit);
  RunContext context{settings, team, *arenas_};
  if (!settings.sequences.empty()) return KeptSequences::run(settings.sequences, inputs, outputs, context);
  if (whole_) return whole_->run(inputs, outputs, context);
  interpreter_->run(inputs, outputs, context);
  for (Tensor& output : outputs) output = unshared(std::move(output));
}

void Program::run_body(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  interpreter_->run(inputs, outputs, context);
}

}  // namespace plait
