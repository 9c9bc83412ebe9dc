#include "plan/run/program.hpp"

#include <mutex>
#include <numeric>
#include <set>

#include "plan/kept/kept_sequences.hpp"
#include "plan/run/constant_copies.hpp"
#include "plan/run/idle_memory.hpp"
#include "plan/run/route.hpp"
#include "plan/specialise/reference_step.hpp"
#include "tensor/budget.hpp"

namespace plait {

Program::Program(Graph graph, const Backend* backend, ConstantCopies* outer)
    : graph_(std::move(graph)),
      compiled_(new CompiledGraph{.graph = graph_,
                                  .kernels = std::vector<std::unique_ptr<Kernel>>(graph_.value_count()),
                                  .copier = backend != nullptr ? backend->copier() : copy_dense,
                                  .device = backend != nullptr ? backend->device() : nullptr}),
      arenas_(std::make_unique<ArenaPool>(compiled_->device)) {
  graph_.remove_unused();
  // Cut first: a constant that has been packed and freed no longer looks like one.
  compiled_->parts = split_into_segments(graph_);
  // A body hands its outputs on by handle, and its plans depend on no input that it does not read.
  if (auto whole = outer == nullptr ? as_one_segment(graph_, compiled_->parts) : std::nullopt) {
    compiled_->parts = {std::move(*whole)};
    compiled_->is_one_segment = true;
  }
  ConstantCopies copies;
  compile(backend, outer != nullptr ? *outer : copies);
  std::vector<size_t> all(graph_.outputs().size());
  std::iota(all.begin(), all.end(), 0);
  full_route_ = std::make_shared<const Route>(*compiled_, std::move(all));
}

Program::~Program() = default;

/// Each constant is freed or copied as soon as its last reader has its kernel, so that the file's pages and
/// the packed weights are never all resident together.
void Program::compile(const Backend* backend, ConstantCopies& copies) {
  std::vector<size_t> seen(graph_.value_count());
  std::vector<size_t> packed(graph_.value_count());
  for (Node& node : graph_.nodes()) {
    std::unique_ptr<Kernel>& kernel = compiled_->kernels[node.output()->id];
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

StartedDevice* Program::device() const { return compiled_->device; }
bool Program::is_one_plan() const { return compiled_->is_one_segment; }
const Segment& Program::only_segment() const { return *full_route_->only_segment(); }
const Kernel* Program::kernel(const Node& node) const { return compiled_->kernels[node.output()->id].get(); }

std::shared_ptr<const Route> Program::route_for(std::span<const size_t> wanted) const {
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [outputs, route] : partial_routes_) {
      if (std::ranges::equal(outputs, wanted)) return route;
    }
  }
  const std::set<size_t> distinct(wanted.begin(), wanted.end());
  auto route = distinct.size() == graph_.outputs().size()
                   ? full_route_
                   : std::make_shared<const Route>(*compiled_, std::vector(distinct.begin(), distinct.end()));
  std::shared_ptr<const Route> evicted;  // destroyed after the lock is released
  const std::lock_guard lock(mutex_);
  if (partial_routes_.size() == most_partial_routes) {
    evicted = std::move(partial_routes_.front().second);
    partial_routes_.erase(partial_routes_.begin());
  }
  partial_routes_.emplace_back(std::vector(wanted.begin(), wanted.end()), route);
  return route;
}

std::vector<const Program*> Program::bodies(const Node& node) const {
  std::vector<const Program*> programs;
  if (!node.op->is_dynamic()) return programs;
  for (const DynamicKernel::Body& body : static_cast<const DynamicKernel*>(kernel(node))->bodies()) {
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
  const std::unique_ptr<const void, void (*)(const void*)> tidy(
      settings.keep_memory ? nullptr : arenas_.get(), free_host_arenas);
  if (!settings.sequences.empty()) return KeptSequences::run(settings.sequences, inputs, outputs, context);
  // On a device, a further route would upload the constants again.
  if (settings.wanted.empty() || compiled_->device != nullptr)
    return full_route_->run(inputs, outputs, context);
  route_for(settings.wanted)->run(inputs, outputs, context);
}

void Program::run_body(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const {
  full_route_->interpreter()->run(inputs, outputs, context);
}

}  // namespace plait
