#include "plan/run/route.hpp"

#include <algorithm>

namespace plait {
namespace {

/// Keeps of each part what `outputs` depend on.
std::vector<Subgraph> pruned(const CompiledGraph& compiled, const std::vector<const Value*>& outputs) {
  std::vector<Subgraph> parts = compiled.parts;
  std::vector<bool> needed(compiled.graph.value_count());
  for (const Value* output : outputs) needed[output->id] = true;
  const auto is_idle = [&](const Value* value) { return !needed[value->id]; };
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    std::erase_if(part->outputs, is_idle);
    for (auto node = part->nodes.rbegin(); node != part->nodes.rend(); ++node) {
      if (std::ranges::all_of((*node)->outputs, is_idle)) {
        *node = nullptr;
        continue;
      }
      for (const Value* input : (*node)->inputs) {
        if (input != nullptr) needed[input->id] = true;
      }
    }
    std::erase(part->nodes, nullptr);
    if (!compiled.is_one_segment) std::erase_if(part->inputs, is_idle);
  }
  return parts;
}

std::unique_ptr<Segment> make_segment(const CompiledGraph& compiled, Subgraph part) {
  std::vector<const Kernel*> kernels;
  kernels.reserve(part.nodes.size());
  for (const Node* node : part.nodes) kernels.push_back(compiled.kernels[node->output()->id].get());
  return std::make_unique<Segment>(std::move(part), kernels, compiled.copier, compiled.device);
}

}  // namespace

Route::Route(const CompiledGraph& compiled, std::vector<size_t> wanted) : wanted_(std::move(wanted)) {
  std::vector<const Value*> outputs;
  outputs.reserve(wanted_.size());
  for (const size_t position : wanted_) outputs.push_back(compiled.graph.outputs()[position]);
  std::vector<Subgraph> parts = pruned(compiled, outputs);
  if (compiled.is_one_segment) {
    parts[0].outputs = outputs;
    segment_ = make_segment(compiled, std::move(parts[0]));
    return;
  }
  interpreter_ = std::make_unique<Interpreter>(compiled.graph);
  for (Subgraph& part : parts) {
    if (part.is_dynamic()) {
      interpreter_->add(static_cast<const DynamicKernel&>(*compiled.kernels[part.nodes[0]->output()->id]));
    } else if (!part.nodes.empty()) {
      interpreter_->add(make_segment(compiled, std::move(part)));
    }
  }
  interpreter_->finish(outputs);
}

void Route::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  if (wanted_.size() == outputs.size()) return fill(inputs, outputs, context);
  std::vector<Tensor> wanted(wanted_.size());
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = outputs[wanted_[i]];
  fill(inputs, wanted, context);
  for (size_t i = 0; i < wanted.size(); ++i) outputs[wanted_[i]] = std::move(wanted[i]);
}

void Route::fill(std::span<const Tensor> inputs, std::span<Tensor> wanted, RunContext& context) const {
  segment_ ? segment_->run(inputs, wanted, context) : interpreter_->run_for_caller(inputs, wanted, context);
}

}  // namespace plait
