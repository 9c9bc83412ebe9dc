#include "api/targets.hpp"

#include <algorithm>
#include <cstdlib>

#include "api/plugins.hpp"
#include "backends/cpu/backend.hpp"
#include "device/host.hpp"
#include "passes/optimize.hpp"

namespace plait::detail {
namespace {

kernels::Precision precision_of(const LoadOptions& options) {
  const char* variable = std::getenv("PLAIT_PRECISION");
  const bool is_given = !options.precision.empty();
  const std::string_view name = is_given              ? std::string_view(options.precision)
                                : variable != nullptr ? variable
                                                      : "";
  if (name == "high") return kernels::Precision::high;
  if (name == "medium") return kernels::Precision::medium;
  require<InputError>(name.empty() || name == "highest", "{} is '{}'; it must be highest, high or medium",
                      is_given ? "the precision" : "PLAIT_PRECISION", name);
  return kernels::Precision::highest;
}

}  // namespace

Targets::Targets(const LoadOptions& options) : optimize_(options.optimize), rewrite_(options.rewrite) {
  load_environment_plugins();
  require<DeviceError>(!options.device.empty(), "the list of devices is empty; 'cpu' is always there");
  // A wrong name is an error even behind the CPU, which leaves nothing for it.
  for (const std::string& name : options.device) find_kind(name);

  const kernels::Precision precision = precision_of(options);
  fall_back_.make_cpu = [optimize = optimize_, rewrite = rewrite_, threads = options.threads,
                         precision]() -> std::unique_ptr<Backend> {
    if (!optimize) return nullptr;
    kernels::Machine machine = cpu::chosen_machine();
    machine.precision = precision;
    return cpu::make_backend(machine, threads, rewrite);
  };
  if (options.strict) fall_back_.policy = FallBack::Policy::forbid;
  for (const std::string& name : options.device) {
    StartedDevice& device = use_device(name);
    if (device.name() == host_name) {
      fall_back_.policy = FallBack::Policy::allow;
      break;
    }
    const auto is_listed = [&](const auto& backend) { return backend->device() == &device; };
    if (std::none_of(devices_.begin(), devices_.end(), is_listed))
      devices_.push_back(device.make_backend(precision));
  }
  if (devices_.empty()) cpu_ = fall_back_.make_cpu();
}

void Targets::rewrite(Graph& graph) const {
  if (optimize_ && !rewrite_) fold_and_widen(graph);
  const bool keeps = std::ranges::all_of(devices_, &Backend::keeps_narrow_matrices);
  if (optimize_ && rewrite_) optimize(graph, keeps ? NarrowMatrices::keep : NarrowMatrices::widen);
  if (cpu_) cpu_->rewrite(graph);
}

Pipeline Targets::compile(Graph graph) const {
  if (devices_.empty()) return {std::move(graph), cpu_.get()};
  std::vector<const Backend*> backends;
  backends.reserve(devices_.size());
  for (const auto& backend : devices_) backends.push_back(backend.get());
  return {std::move(graph), backends, fall_back_};
}

}  // namespace plait::detail
