// Lets work that has made a temporary file remove it before Ctrl-C ends the process.
#pragma once

#include <array>
#include <csignal>

namespace plait::cli {

/// While this lives, a signal that asks the process to stop is only noted. The destructor raises it again.
class DeferredStop {
 public:
  DeferredStop();
  ~DeferredStop();
  DeferredStop(const DeferredStop&) = delete;
  DeferredStop& operator=(const DeferredStop&) = delete;

  static bool is_requested();

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP};
  std::array<sighandler_t, signals.size()> outer_{};
};

}  // namespace plait::cli
