#include "plan/program.hpp"

#include "plan/segment.hpp"

namespace plait {

Program::Program(Graph graph, const Backend* backend)
    : graph_(std::move(graph)),
      kernels_(graph_.value_count()),
      arenas_(std::make_unique<ArenaPool>(backend != nullptr ? backend->device() : nullptr)) {
  graph_.remove_unused();
  // Cut first: a constant that has been packed and freed no longer looks like one.
  std::vector<Part> parts = partition(graph_);
  compile(backend);
  for (Part& part : parts) {
    std::vector<const Kernel*> kernels;
    kernels.reserve(part.nodes.size());
    for (const Node* node : part.nodes) kernels.push_back(kernels_[node->output()->id].get());
    segments_.push_back(std::make_unique<Segment>(std::move(part), kernels, backend));
  }
}

Program::~Program() = default;

/// Each constant is freed or copied as soon as its last reader has its kernel, so that the file's pages and
/// the packed weights are never all resident together.
void Program::compile(const Backend* backend) {
  std::vector<size_t> seen(graph_.value_count());
  std::vector<size_t> packed(graph_.value_count());
  for (const Node& node : graph_.nodes()) {
    std::unique_ptr<Kernel>& kernel = kernels_[node.output()->id];
    if (backend != nullptr && !node.on_host) kernel = backend->compile(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Value* input = node.inputs[i];
      if (input == nullptr || !input->is_constant()) continue;
      if (kernel && kernel->has_packed(i)) ++packed[input->id];
      if (++seen[input->id] < input->readers.size()) continue;
      const bool needed = input->is_output || packed[input->id] < input->readers.size();
      input->fact.constant = needed ? owned(input->fact.constant) : Tensor();
    }
  }
  for (Value* output : graph_.outputs()) output->fact.constant = owned(output->fact.constant);
}

bool Program::has_tuned_kernel(const Node& node) const { return kernels_[node.output()->id] != nullptr; }

void Program::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                  const RunSettings& settings) const {
  Team team(settings.threads, settings.stop);
  team.check_stop();
  RunContext context{settings, team, *arenas_};
  if (segments_.size() == 1) return segments_[0]->run(inputs, outputs, context);

  std::vector<Tensor> tensors(graph_.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) tensors[graph_.inputs()[i]->id] = inputs[i];
  for (const auto& segment : segments_) {
    const Part& part = segment->part();
    std::vector<Tensor> taken;
    taken.reserve(part.inputs.size());
    for (const Value* input : part.inputs) taken.push_back(tensors[input->id]);
    if (segment == segments_.back()) return segment->run(taken, outputs, context);
    std::vector<Tensor> made(part.outputs.size());
    segment->run(taken, made, context);
    for (size_t i = 0; i < made.size(); ++i) tensors[part.outputs[i]->id] = std::move(made[i]);
  }
}

}  // namespace plait
