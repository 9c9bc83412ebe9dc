// Asynchronous runs: each is one task of the engine, on the CPU's launch lane.
#include <plait/engine.hpp>
#include <plait/model.hpp>
#include <utility>

#include "api/loaded_model.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "device/tensors.hpp"
#include "engine/tasks/scheduler.hpp"

namespace plait {

struct Future::State {
  /// A run that is still in the queue need not wait for those ahead of it, only to find that it is too late.
  bool has_expired_in_queue() const {
    return deadline && !started && std::chrono::steady_clock::now() >= *deadline;
  }

  std::optional<std::chrono::steady_clock::time_point> deadline;
  unsigned generation = fork_generation();
  engine::Var var;  // written by the run's task
  std::atomic<bool> cancelled = false;
  std::atomic<bool> started = false;
  std::atomic<bool> done = false;  // publishes what follows
  Outputs outputs;
  std::exception_ptr error;
};

namespace {

// What a run needs once its caller has returned. `settings` and `inputs` point into it.
struct Request {
  Request(std::shared_ptr<const detail::LoadedModel> loaded, std::span<const Input> given, RunOptions asked)
      : model(std::move(loaded)),
        options(std::move(asked)),
        settings(model->settings(options)),
        borders(given, options),
        wanted(options.wanted.begin(), options.wanted.end()) {
    settings.wanted = wanted;
    names.reserve(given.size());
    for (const Input& input : given) {
      StartedDevice* device =
          device_elements(input.tensor) != nullptr ? device_for_tensors(input.tensor.device()) : nullptr;
      inputs.push_back({names.emplace_back(input.name), copied_to(device, input.tensor, borders.stream)});
    }
    // The caller's stream may be gone by the time of the run.
    borders.has_own_inputs = std::exchange(borders.stream, std::nullopt).has_value();
  }

  // A run has one flag, which is the future's, so the caller's own is polled.
  Outputs run(const std::atomic<bool>& cancelled) {
    const auto caller_cancelled = [this] { return options.cancel != nullptr && *options.cancel; };
    require<Cancelled>(!cancelled && !caller_cancelled(), "the run was cancelled");
    const std::function<bool()> poll = [&] {
      return caller_cancelled() || (options.interrupted && options.interrupted());
    };
    settings.stop.cancelled = &cancelled;
    settings.stop.interrupted = &poll;
    return model->run(inputs, settings, borders, detail::RunMode::async);
  }

  std::shared_ptr<const detail::LoadedModel> model;
  RunOptions options;
  RunSettings settings;
  detail::Borders borders;
  std::vector<size_t> wanted;
  std::vector<std::string> names;
  std::vector<Input> inputs;
};

}  // namespace

Future Model::run_async(std::span<const Input> inputs, const RunOptions& options,
                        std::function<void(const Future&)> on_done) const {
  require<InputError>(options.out.empty() && options.state == nullptr && options.states.empty(),
                      "run_async takes neither `out` nor a state");
  Future future(std::make_shared<Future::State>());
  auto request = std::make_shared<Request>(loaded_, inputs, options);
  future.state_->deadline = request->settings.stop.deadline;
  auto task = [future, request = std::move(request), on_done = std::move(on_done)]() mutable {
    Future::State& state = *future.state_;
    state.started = true;
    try {
      state.outputs = request->run(state.cancelled);
    } catch (const std::exception&) {
      state.error = std::current_exception();
    }
    request.reset();
    state.done = true;
    if (on_done) on_done(future);
  };
  engine::push(std::move(task), {.writes = {future.state_->var}, .lane = "cpu-launch"});
  // A serial engine runs a task's pushes after it, which would be too late for a task that waits on the
  // result.
  if (engine::Scheduler::instance().is_serial()) future.state_->var.wait();
  return future;
}

Outputs Future::get() const {
  if (!state_->done) {
    // A run that is cancelled in the queue need not wait for those ahead of it.
    state_->var.wait([this] {
      require<Timeout>(!state_->has_expired_in_queue(), "the run did not start within its timeout");
      return state_->cancelled && !state_->started;
    });
  }
  if (state_->error) std::rethrow_exception(state_->error);
  return state_->outputs;
}

bool Future::done() const {
  return state_->done || state_->has_expired_in_queue() || state_->generation != fork_generation();
}

void Future::cancel() const { state_->cancelled = true; }

}  // namespace plait
