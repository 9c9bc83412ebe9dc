#include "session.hpp"

#include <unistd.h>

#include <ctime>
#include <plait/runtime.hpp>

#include "memory.hpp"
#include "status.hpp"

namespace plait::ort {
namespace {

Logger logger_for(const Env& env, const SessionOptions& options) {
  Logger logger = env.logger;
  logger.least = options.least_severity.value_or(env.least);
  if (!options.log_id.empty()) logger.id = options.log_id;
  if (options.log_function != nullptr) {
    logger.function = options.log_function;
    logger.context = options.log_context;
  }
  return logger;
}

LoadOptions load_options_for(const Env& env, const SessionOptions& options, bool is_bytes) {
  LoadOptions result = options.load;
  if (!options.has_own_threads) result.threads = env.threading.threads;
  if (const char* precision = find_entry(options.entries, "plait.precision")) result.precision = precision;
  const char* const folder =
      find_entry(options.entries, "session.model_external_initializers_file_folder_path");
  if (folder != nullptr && is_bytes) result.data_dir = folder;
  for (const auto* initializers : {&options.external_initializers, &options.shared_initializers}) {
    for (const auto& [name, value] : *initializers) result.initializers[name] = to_plait(value);
  }
  return result;
}

template <class Source>
Session* make_session(const Env& env, const Source& source, const std::string& label,
                      const SessionOptions& options) {
  const Logger logger = logger_for(env, options);
  LoadOptions settings = load_options_for(env, options, !std::is_same_v<Source, std::filesystem::path>);
  settings.warn = [&](const std::string& message) { logger.log(Severity::warning, message); };
  if (!options.optimized_model_path.empty())
    settings.warn("plait writes no optimised model to " + options.optimized_model_path);

  const Model model = load(source, settings);
  expect<ErrorCode::load_cancelled>(!*options.is_load_cancelled, "the load of {} was cancelled", label);
  // One set of options may hold the shared initializers of several models.
  for (const std::string& name : model.info().unused_initializers)
    expect<ErrorCode::fail>(!options.external_initializers.contains(name),
                            "the graph has no initializer named '{}'", name);
  logger.log(Severity::info, fmt::format("version {} has loaded {}", version(), label));

  auto positions = std::make_shared<std::unordered_map<std::string_view, size_t>>();
  for (size_t i = 0; i < model.outputs().size(); ++i) positions->emplace(model.outputs()[i].name, i);
  return new Session{
      model, positions,
      options.profile_prefix ? std::make_shared<ProfileFile>(*options.profile_prefix) : nullptr};
}

/// As onnxruntime names its own, such as "prefix_2026-01-31_12-00-00_000.json".
std::string profile_name(const std::string& prefix, uint64_t nanoseconds) {
  const auto seconds = static_cast<time_t>(nanoseconds / 1'000'000'000);
  tm local{};
  char date[32] = "";
  std::strftime(date, sizeof date, "%Y-%m-%d_%H-%M-%S", localtime_r(&seconds, &local));
  return fmt::format("{}_{}_{:03}.json", prefix, date, nanoseconds / 1'000'000 % 1000);
}

}  // namespace

ProfileFile::ProfileFile(const std::string& prefix)
    : name_(profile_name(prefix, profile.start_ns())),
      path_(std::filesystem::absolute(name_)),
      process_(getpid()) {}

ProfileFile::~ProfileFile() {
  try {
    // A forked child must not replace its parent's file.
    if (getpid() == process_) close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "plait: %s\n", error.what());
  }
}

std::string ProfileFile::close() {
  if (!is_open_) return "";
  profile.save(path_);
  is_open_ = false;
  return name_;
}

size_t Session::position_of(std::string_view output) const {
  const auto found = output_positions->find(output);
  if (found != output_positions->end()) return found->second;
  std::string names;
  for (const TensorInfo& info : model.outputs())
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", info.name);
  throw InputError(fmt::format("the model has no output '{}'; it has {}", output, names));
}

void CreateSession(const Env& env, Text path, const SessionOptions* options, Session*& session) {
  session = make_session(env, std::filesystem::path(path), std::string(path),
                         options != nullptr ? *options : SessionOptions());
}

void CreateSessionFromArray(const Env& env, const void* data, size_t size, const SessionOptions* options,
                            Session*& session) {
  session = make_session(env, array_of(static_cast<const std::byte*>(data), size, "the model's bytes"),
                         fmt::format("a model of {} bytes", size),
                         options != nullptr ? *options : SessionOptions());
}

// Each session packs its own weights.
void CreatePrepackedWeightsContainer(PackedWeights*& weights) { weights = new PackedWeights; }

void CreateSessionWithPrepackedWeightsContainer(const Env& env, Text path, const SessionOptions* options,
                                                PackedWeights* /*weights*/, Session*& session) {
  CreateSession(env, path, options, session);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(const Env& env, const void* data, size_t size,
                                                         const SessionOptions* options,
                                                         PackedWeights* /*weights*/, Session*& session) {
  CreateSessionFromArray(env, data, size, options, session);
}

void SessionEndProfiling(Session& session, Allocator& allocator, char*& name) {
  name = copy_text(allocator, session.profile_file ? session.profile_file->close() : "").release();
}

void SessionGetProfilingStartTimeNs(const Session& session, uint64_t& nanoseconds) {
  nanoseconds = session.profile_file ? session.profile_file->profile.start_ns() : 0;
}

}  // namespace plait::ort
