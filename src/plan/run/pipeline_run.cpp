// Running several stages: each is a task of the engine's, and each tensor between them a variable.
#include <mutex>
#include <thread>

#include "device/started_device.hpp"
#include "engine/tasks/task_group.hpp"
#include "plan/placement/pipeline.hpp"

namespace plait {
namespace {

/// Lets stages that overlap report to one observer, and numbers their steps through.
class SharedObserver final : public RunObserver {
 public:
  explicit SharedObserver(RunObserver* observer) : observer_(observer) {}

  void specialised(Clock::time_point start, Clock::time_point end) override {
    const std::lock_guard lock(mutex_);
    observer_->specialised(start, end);
  }
  void stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) override {
    const std::lock_guard lock(mutex_);
    StepInfo numbered = step;
    numbered.id = steps_++;
    observer_->stepped(numbered, start, end);
  }

 private:
  std::mutex mutex_;  // guards both
  RunObserver* observer_;
  size_t steps_ = 0;
};

struct Wire {
  Tensor tensor;
  engine::Var var;
  std::atomic<size_t> readers = 0;  ///< stages that have yet to read the tensor; the last one frees it
};

void run_stage(const Stage& stage, std::vector<Wire>& wires, const RunSettings& settings) {
  std::vector<Tensor> taken, made(stage.output_wires.size());
  taken.reserve(stage.input_wires.size());
  for (const size_t wire : stage.input_wires) {
    taken.push_back(wires[wire].tensor);
    if (--wires[wire].readers == 0) wires[wire].tensor = {};
  }
  stage.run(taken, made, settings);
  for (size_t i = 0; i < made.size(); ++i) wires[stage.output_wires[i]].tensor = std::move(made[i]);
}

}  // namespace

void Pipeline::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   const RunSettings& settings) const {
  is_direct_ ? stages_[0].run(inputs, outputs, settings) : run_on_engine(inputs, outputs, settings);
}

const Program* Pipeline::single_plan() const {
  if (!is_direct_ || !stages_[0].program().is_one_plan()) return nullptr;
  const StartedDevice* device = stages_[0].program().device();
  return device == nullptr || device->attributes().holds_tensors ? &stages_[0].program() : nullptr;
}

void Pipeline::run_on_engine(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                             const RunSettings& settings) const {
  Team caller(1, settings.stop);
  caller.check_stop();
  std::vector<Wire> wires(wire_count_);
  for (size_t i = 0; i < inputs.size(); ++i) wires[i].tensor = inputs[i];
  for (const size_t wire : output_wires_) ++wires[wire].readers;
  for (const Stage& stage : stages_) {
    for (const size_t wire : stage.input_wires) ++wires[wire].readers;
  }

  SharedObserver observer(settings.observer);
  RunSettings shared = settings;
  shared.wanted = {};
  if (settings.observer != nullptr) shared.observer = &observer;
  // Only the caller's thread may ask whether it was interrupted. A serial engine runs the stages there.
  const std::function<bool()> poll = [&, thread = std::this_thread::get_id()] {
    const StopCondition& stop = settings.stop;
    if (stop.cancelled != nullptr && *stop.cancelled) return true;
    return stop.interrupted != nullptr && thread == std::this_thread::get_id() && (*stop.interrupted)();
  };
  TaskGroup tasks;
  shared.stop = {.cancelled = &tasks.stopped(), .deadline = settings.stop.deadline, .interrupted = &poll};
  for (const Stage& stage : stages_) {
    // A run that has begun goes before the asynchronous ones that have not.
    engine::TaskOptions options{.priority = 1, .lane = "cpu-launch"};
    for (const size_t wire : stage.input_wires) options.reads.push_back(wires[wire].var);
    for (const size_t wire : stage.output_wires) options.writes.push_back(wires[wire].var);
    tasks.push([&] { run_stage(stage, wires, shared); }, std::move(options));
  }
  tasks.wait(caller);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = std::move(wires[output_wires_[i]].tensor);
}

}  // namespace plait
