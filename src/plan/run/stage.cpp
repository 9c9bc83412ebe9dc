#include "plan/run/stage.hpp"

#include <mutex>

#include "base/log.hpp"
#include "device/host.hpp"

namespace plait {

Stage::Stage(Graph graph, const Backend* backend)
    : device_(backend != nullptr && backend->device() != nullptr ? backend->device()->name() : host_name),
      program_(std::move(graph), backend) {}

void Stage::keep_for_refusals(std::optional<Graph> graph, const FallBack& fall_back) {
  spare_graph_ = std::move(graph);
  fall_back_ = fall_back;
}

void Stage::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                const RunSettings& settings) const {
  try {
    program_.run(inputs, outputs, settings);
    if (!spare_graph_) return;
    const std::lock_guard lock(mutex_);
    refusal_.clear();
  } catch (const Refused& refused) {
    fall_back(refused)->run(inputs, outputs, settings);
  }
}

std::shared_ptr<const Program> Stage::fall_back(const Refused& refused) const {
  const std::string message = fmt::format("the device '{}' refused the partition that ends in {}: {}",
                                          device_, program_.graph().nodes().back().label(), refused.what());
  if (!spare_graph_) fail<DeviceError>("{}; it may not fall back to the CPU", message);
  {
    const std::lock_guard lock(mutex_);
    refusal_ = fmt::format("{}: {}", device_, refused.what());
    if (spare_) return spare_;
  }
  // Threads that come at once each compile their own: waiting for another's would not survive a fork.
  Graph graph = spare_graph_->clone();
  const std::unique_ptr<Backend> cpu = fall_back_.make_cpu();
  if (cpu) cpu->rewrite(graph);
  auto program = std::make_shared<const Program>(std::move(graph), cpu.get());
  {
    const std::lock_guard lock(mutex_);
    if (spare_) return spare_;
    spare_ = program;
  }
  if (fall_back_.policy == FallBack::Policy::warn) {
    log_line(fmt::format("warning: {}; it runs on the CPU for such shapes", message));
  }
  return program;
}

std::string Stage::refusal() const {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

}  // namespace plait
