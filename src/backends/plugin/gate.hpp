// The one way into a plug-in's device table. It serialises a plug-in that is not thread-safe, keeps a forked
// child out of one that is not fork-safe, and turns failures into exceptions.
#pragma once

#include <plait/plugin.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "base/fork.hpp"
#include "base/function_ref.hpp"

namespace plait::plugin {

/// Keeps the message of the failure that a plug-in's function is about to return on this thread.
plait_status note_failure(plait_status status, std::string_view message) noexcept;

class Gate {
 public:
  explicit Gate(const plait_plugin_device& device) : table(device) {}

  /// Throws a DeviceError that says that the device failed to do `what`.
  void call(std::string_view what, FunctionRef<plait_status()> function) const;
  /// The same, except that PLAIT_UNSUPPORTED_ERROR gives the plug-in's reason.
  std::optional<std::string> ask(std::string_view what, FunctionRef<plait_status()> function) const;
  /// For destructors: does nothing where the plug-in may not be called.
  void dispose(FunctionRef<void()> function) const noexcept;

  const plait_plugin_device table;

 private:
  static constexpr unsigned nobody = ~0U;

  /// False, without calling it, if a fork has left the plug-in unusable.
  bool enter(FunctionRef<void()> function) const;
  /// PLAIT_OK, or else a failure whose message has been noted.
  plait_status attempt(FunctionRef<plait_status()> function) const;
  [[noreturn]] void report(std::string_view what) const;

  /// Guards the plug-in, unless that is thread-safe.
  mutable PerProcess<std::mutex> mutex_;
  /// Whether a call is under way behind that mutex. A child inherits this, unlike the mutex.
  mutable std::atomic<bool> busy_ = false;
  /// The fork generation of the process that first called the plug-in.
  mutable std::atomic<unsigned> first_caller_ = nobody;
};

}  // namespace plait::plugin
