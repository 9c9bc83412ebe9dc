#include "environment.hpp"

#include <algorithm>
#include <cstdio>

#include "status.hpp"

namespace plait::ort {

void Logger::log(Severity severity, const std::string& message) const {
  if (severity < least) return;
  if (function != nullptr) return function(context, severity, "plait", id.c_str(), "", message.c_str());
  std::fprintf(stderr, "plait: %s%s\n", severity == Severity::warning ? "warning: " : "", message.c_str());
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(LogFunction function, void* context, Severity least,
                                                   const char* id, const ThreadingOptions& threading,
                                                   Env*& env) {
  env = new Env{{least, id != nullptr ? id : "", function, context}, least, threading};
}

void CreateEnvWithCustomLogger(LogFunction function, void* context, Severity least, const char* id,
                               Env*& env) {
  CreateEnvWithCustomLoggerAndGlobalThreadPools(function, context, least, id, {}, env);
}

void CreateEnvWithGlobalThreadPools(Severity least, const char* id, const ThreadingOptions& threading,
                                    Env*& env) {
  CreateEnvWithCustomLoggerAndGlobalThreadPools(nullptr, nullptr, least, id, threading, env);
}

void CreateEnv(Severity least, const char* id, Env*& env) {
  CreateEnvWithGlobalThreadPools(least, id, {}, env);
}
void UpdateEnvWithCustomLogLevel(Env& env, Severity least) { env.least = least; }
void CreateThreadingOptions(ThreadingOptions*& options) { options = new ThreadingOptions; }
void SetGlobalIntraOpNumThreads(ThreadingOptions& options, int threads) {
  options.threads = std::max(threads, 0);
}
const char* GetBuildInfoString() {
  return "ORT Build Info: plait " PLAIT_VERSION ", standing in for onnxruntime";
}

}  // namespace plait::ort
