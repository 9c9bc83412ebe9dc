#include "options.hpp"

#include <algorithm>
#include <utility>

#include "status.hpp"

namespace plait::ort {
namespace {

template <class Map>
void add_new(Map& known, Text name, const typename Map::mapped_type& value) {
  expect(known.emplace(name, value).second, "'{}' has been added before", name);
}

void add_entry(Entries& entries, Text key, Text value) {
  expect(!key.empty(), "the key of a configuration entry is empty");
  entries[std::string(key)] = value;
}

}  // namespace

void CreateSessionOptions(SessionOptions*& options) { options = new SessionOptions; }
void CloneSessionOptions(const SessionOptions& options, SessionOptions*& copy) {
  copy = new SessionOptions(options);
}
void SetOptimizedModelFilePath(SessionOptions& options, Text path) { options.optimized_model_path = path; }
void SetSessionExecutionMode(SessionOptions& options, ExecutionMode mode) { options.mode = mode; }
void GetSessionExecutionMode(const SessionOptions& options, ExecutionMode& mode) { mode = options.mode; }
void EnableProfiling(SessionOptions& options, Text prefix) { options.profile_prefix = prefix; }
void DisableProfiling(SessionOptions& options) { options.profile_prefix.reset(); }
void EnableMemPattern(SessionOptions& options) { options.has_memory_pattern = true; }
void DisableMemPattern(SessionOptions& options) { options.has_memory_pattern = false; }
void GetMemPatternEnabled(const SessionOptions& options, int& result) {
  result = options.has_memory_pattern ? 1 : 0;
}
void EnableCpuMemArena(SessionOptions& options) { options.load.keep_memory = true; }
void DisableCpuMemArena(SessionOptions& options) { options.load.keep_memory = false; }
void SetIntraOpNumThreads(SessionOptions& options, int threads) {
  options.load.threads = std::max(threads, 0);
}
void DisablePerSessionThreads(SessionOptions& options) { options.has_own_threads = false; }
void SetSessionLogId(SessionOptions& options, Text id) { options.log_id = id; }
void SessionOptionsSetLoadCancellationFlag(SessionOptions& options, bool cancel) {
  *options.is_load_cancelled = cancel;
}

void SetSessionLogSeverityLevel(SessionOptions& options, int severity) {
  options.least_severity = severity >= 0 ? std::optional(static_cast<Severity>(severity)) : std::nullopt;
}

void SetUserLoggingFunction(SessionOptions& options, LogFunction function, void* context) {
  options.log_function = function;
  options.log_context = context;
}

void SetSessionGraphOptimizationLevel(SessionOptions& options, OptimizationLevel level) {
  using enum OptimizationLevel;
  expect(level == all || (level >= none && level <= layout), "there is no optimisation level {}",
         static_cast<int>(level));
  options.load.rewrite = level != none;
}

void AddFreeDimensionOverride(SessionOptions& options, Text denotation, int64_t size) {
  options.load.denoted_sizes[std::string(denotation)] = size;
}

void AddFreeDimensionOverrideByName(SessionOptions& options, Text name, int64_t size) {
  options.load.sizes[std::string(name)] = size;
}

void AddInitializer(SessionOptions& options, Text name, const Value& value) {
  value.tensor();
  add_new(options.shared_initializers, name, value);
}

void AddExternalInitializers(SessionOptions& options, Names names, const Value* const* values, size_t count) {
  pointers_of(names, count, "names");
  for (const Value* value : pointers_of(values, count, "values")) value->tensor();
  for (size_t i = 0; i < count; ++i) add_new(options.external_initializers, names[i], *values[i]);
}

void AddExternalInitializersFromFilesInMemory(SessionOptions& options, Names locations, char* const* buffers,
                                              const size_t* lengths, size_t count) {
  pointers_of(locations, count, "names");
  pointers_of(buffers, count, "buffers");
  array_of(lengths, count, "lengths");
  for (size_t i = 0; i < count; ++i)
    add_new(options.load.data, locations[i], std::as_bytes(std::span(buffers[i], lengths[i])));
}

void SessionOptionsAppendExecutionProvider(SessionOptions& /*options*/, Text name, Names /*keys*/,
                                           Names /*values*/, size_t /*count*/) {
  expect<ErrorCode::not_implemented>(name == "CPU" || name == cpu_provider,
                                     "plait has no provider '{}', only {}", name, cpu_provider);
}

void AddSessionConfigEntry(SessionOptions& options, Text key, Text value) {
  add_entry(options.entries, key, value);
}
void HasSessionConfigEntry(const SessionOptions& options, Text key, int& result) {
  result = options.entries.contains(key) ? 1 : 0;
}
void GetSessionOptionsConfigEntries(const SessionOptions& options, Pairs*& pairs) {
  pairs = new Pairs(options.entries);
}

/// Without a buffer, it only tells the size, which counts the NUL.
void GetSessionConfigEntry(const SessionOptions& options, Text key, char* buffer, size_t& bytes) {
  const char* const value = find_entry(options.entries, key);
  expect(value != nullptr, "there is no configuration entry '{}'", key);
  const size_t available = std::exchange(bytes, Text(value).size() + 1);
  if (buffer == nullptr) return;
  expect(available >= bytes, "the entry '{}' needs {} bytes, but its buffer has {}", key, bytes, available);
  std::copy_n(value, bytes, buffer);
}

void CreateRunOptions(RunSettings*& settings) { settings = new RunSettings; }
void RunOptionsSetTerminate(RunSettings& settings) { *settings.is_terminated = true; }
void RunOptionsUnsetTerminate(RunSettings& settings) { *settings.is_terminated = false; }
void RunOptionsSetRunLogVerbosityLevel(RunSettings& settings, int level) { settings.verbosity = level; }
void RunOptionsGetRunLogVerbosityLevel(const RunSettings& settings, int& level) {
  level = settings.verbosity;
}
void RunOptionsSetRunLogSeverityLevel(RunSettings& settings, int level) { settings.severity = level; }
void RunOptionsGetRunLogSeverityLevel(const RunSettings& settings, int& level) { level = settings.severity; }
void RunOptionsSetRunTag(RunSettings& settings, Text tag) { settings.tag = tag; }
void RunOptionsGetRunTag(const RunSettings& settings, const char*& tag) { tag = settings.tag.c_str(); }
void AddRunConfigEntry(RunSettings& settings, Text key, Text value) {
  add_entry(settings.entries, key, value);
}
const char* GetRunConfigEntry(const RunSettings* settings, const char* key) {
  return find_entry(settings->entries, key);
}

}  // namespace plait::ort
