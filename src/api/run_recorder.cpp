#include "api/run_recorder.hpp"

#include "base/log.hpp"
#include "base/thread_registry.hpp"
#include "base/trace.hpp"

namespace plait::detail {
namespace {

// Each part of a line is cut on its own, so that a Concat of a hundred inputs still shows its output.
constexpr size_t max_name = 72, max_shapes = 104;

// The file's operators that the node stands for, such as "Conv+BatchNormalization+Relu".
std::string operators_of(const Node& node) {
  std::string text;
  for (const auto& origin : node.origins) text += (text.empty() ? "" : "+") + origin.second;
  return text.empty() ? std::string(node.op->name()) : text;
}

std::string list_shapes(const std::vector<Shape>& shapes) {
  std::string text;
  for (const Shape& shape : shapes) text += (text.empty() ? "" : " ") + to_string(shape);
  return text;
}

}  // namespace

bool RunRecorder::is_wanted() { return logging() || tracing(); }

void RunRecorder::specialised(Clock::time_point start, Clock::time_point end) {
  if (next_ != nullptr) next_->specialised(start, end);
  trace_span("specialise", "cpu", start, end);
}

void RunRecorder::stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) {
  if (next_ != nullptr) next_->stepped(step, start, end);
  const std::string id = std::to_string(step.id), operators = operators_of(*step.node);
  const std::string inputs = list_shapes(step.inputs), outputs = list_shapes(step.outputs);
  trace_span(operators, step.device, start, end,
             {{"step", id},
              {"node", step.node->name},
              {"kernel", step.kernel},
              {"mode", mode_},
              {"inputs", inputs},
              {"outputs", outputs}});
  if (!logging()) return;
  const ThreadInfo thread = this_thread_info();
  log_line(
      fmt::format("step={} op={} kernel={} mode={} thread={}/{} device={} us={:.0f} in={} out={} node={}", id,
                  abridge(operators, max_name), step.kernel, mode_, thread.name, thread.id, step.device,
                  std::chrono::duration<double, std::micro>(end - start).count(), abridge(inputs, max_shapes),
                  abridge(outputs, max_shapes), abridge(step.node->name, max_name)));
}

}  // namespace plait::detail
