// Starting one of plait's own threads.
#pragma once

#include <functional>
#include <string>
#include <thread>

namespace plait {

enum class Signals {
  /// For threads that run only plait's code, so that the host's handlers run on the host's threads.
  blocked,
  /// For threads that run the host's code, whose child processes would inherit a blocked mask.
  inherited,
};

/// Returns once the thread has its name, in the registry and in the kernel, which keeps 15 characters. It may
/// run on any of the process's cores, even if the caller is pinned. Throws LimitError if the system refuses.
std::thread start_worker_thread(const std::string& name, Signals signals, std::function<void()> body);

}  // namespace plait
