// The settings of a session, and those of a run.
#pragma once

#include <atomic>
#include <optional>
#include <plait/model.hpp>

#include "environment.hpp"
#include "pairs.hpp"
#include "value.hpp"

namespace plait::ort {

/// Copies share the flag.
using Flag = std::shared_ptr<std::atomic<bool>>;

struct SessionOptions {
  LoadOptions load;  ///< all but the initializers and the entries, which are read as a session is made
  std::map<std::string, Value> shared_initializers, external_initializers;
  Entries entries;
  bool has_own_threads = true;
  std::optional<std::string> profile_prefix;
  std::string optimized_model_path;
  Flag is_load_cancelled = std::make_shared<std::atomic<bool>>();

  // Each of these, if it is set, stands in for the environment's.
  std::optional<Severity> least_severity;
  std::string log_id;
  LogFunction log_function = nullptr;
  void* log_context = nullptr;

  // These are only handed back.
  ExecutionMode mode{};
  bool has_memory_pattern = true;
};

struct RunSettings {
  Flag is_terminated = std::make_shared<std::atomic<bool>>();

  // These are only handed back.
  int verbosity = 0, severity = -1;
  std::string tag;
  Entries entries;
};

}  // namespace plait::ort
