#include "backends/plugin/gate.hpp"

#include "base/error.hpp"
#include "device/started_device.hpp"

namespace plait::plugin {
namespace {

// A plain array has no destructor, so it serves a run during exit too.
thread_local char last_message[1024];

}  // namespace

plait_status note_failure(plait_status status, std::string_view message) noexcept {
  last_message[message.copy(last_message, sizeof last_message - 1)] = '\0';
  return status;
}

bool Gate::enter(FunctionRef<void()> function) const {
  if ((table.flags & PLAIT_PLUGIN_FORK_SAFE) == 0) {
    const unsigned generation = fork_generation();
    unsigned first = nobody;
    if (!first_caller_.compare_exchange_strong(first, generation) && first != generation) return false;
  }
  if ((table.flags & PLAIT_PLUGIN_THREAD_SAFE) != 0) {
    function();
    return true;
  }
  const std::lock_guard lock(mutex_.get());
  // A thread of an ancestor's was inside at the fork, so the plug-in's state may be half changed.
  if (busy_.exchange(true)) return false;
  const struct Leaving {
    std::atomic<bool>& busy;
    ~Leaving() { busy = false; }
  } leaving{busy_};
  function();
  return true;
}

plait_status Gate::attempt(FunctionRef<plait_status()> function) const {
  plait_status status = PLAIT_OK;
  note_failure(status, "the plug-in gave no reason");
  if (!enter([&] { status = function(); })) fail_after_fork(table.name);
  return status;
}

void Gate::report(std::string_view what) const {
  fail<DeviceError>("device '{}' failed to {}: {}", table.name, what, std::string_view(last_message));
}

void Gate::call(std::string_view what, FunctionRef<plait_status()> function) const {
  if (attempt(function) != PLAIT_OK) report(what);
}

std::optional<std::string> Gate::ask(std::string_view what, FunctionRef<plait_status()> function) const {
  const plait_status status = attempt(function);
  if (status == PLAIT_UNSUPPORTED_ERROR) return last_message;
  if (status != PLAIT_OK) report(what);
  return std::nullopt;
}

void Gate::dispose(FunctionRef<void()> function) const noexcept { enter(function); }

}  // namespace plait::plugin
