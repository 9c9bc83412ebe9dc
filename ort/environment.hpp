// What sessions take from their environment: where messages go, and a limit on threads.
#pragma once

#include <atomic>
#include <string>

#include "abi.hpp"

namespace plait::ort {

struct Logger {
  /// Drops a message below `least`. Without a function, it writes to standard error.
  void log(Severity severity, const std::string& message) const;

  Severity least = Severity::warning;
  std::string id;
  LogFunction function = nullptr;
  void* context = nullptr;
};

struct ThreadingOptions {
  unsigned threads = 0;
};

struct Env {
  Logger logger;
  std::atomic<Severity> least;  ///< in place of the logger's, since it may change while sessions are made
  ThreadingOptions threading;
};

}  // namespace plait::ort
