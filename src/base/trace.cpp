#include "base/trace.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <plait/trace.hpp>
#include <set>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/replacement_file.hpp"
#include "base/thread_registry.hpp"

namespace plait {
namespace {

using Json = nlohmann::json;

struct OpenTraces {
  std::atomic<bool> any = false;
  std::mutex mutex;  // guards the list and the files in it
  std::vector<Trace::File*> files;
};

// A forked child starts with none, and so never writes to its parent's.
constinit PerProcess<OpenTraces> open_traces;

double microseconds(TraceClock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

// Events are written as they come, so a long trace takes no more memory than a short one. The buffer is not
// stdio's, which a forked child would flush a second time.
class Trace::File {
 public:
  explicit File(const std::string& path) : path_(path), file_(path) { require_success<InputError>(); }

  void add(Json span, std::string_view device, const ThreadInfo& thread, TraceClock::time_point start) {
    const auto [group, is_new] = groups_.try_emplace(std::string(device), groups_.size() + 1);
    if (is_new) add_name("process_name", group->second, 0, device);
    if (rows_.emplace(group->second, thread.id).second)
      add_name("thread_name", group->second, thread.id, thread.name);
    span.update({{"pid", group->second}, {"tid", thread.id}, {"ts", microseconds(start - origin_)}});
    append(span);
  }

  void complete() {
    buffer_ += "\n]}\n";
    flush();
    file_.commit();
    require_success<Error>();
  }

 private:
  template <class E>
  void require_success() const {
    if (file_.error()) fail<E>("cannot write the trace {}: {}", path_, file_.error().message());
  }

  void add_name(std::string_view kind, size_t group, int64_t thread, std::string_view name) {
    append({{"ph", "M"}, {"name", kind}, {"pid", group}, {"tid", thread}, {"args", {{"name", name}}}});
  }

  void append(const Json& event) {
    buffer_ += std::exchange(separator_, ",\n");
    // Names come from the model's file, and need not be UTF-8.
    buffer_ += event.dump(-1, ' ', false, Json::error_handler_t::replace);
    if (buffer_.size() > (size_t{64} << 10)) flush();
  }

  void flush() {
    file_.write(buffer_);
    buffer_.clear();
  }

  std::string path_;
  ReplacementFile file_;
  TraceClock::time_point origin_ = TraceClock::now();
  std::string buffer_ = R"({"traceEvents":[)";
  const char* separator_ = "\n";
  std::map<std::string, size_t> groups_;
  std::set<std::pair<size_t, int64_t>> rows_;
};

Trace::Trace(const std::filesystem::path& path) : file_(std::make_unique<File>(path.string())) {
  OpenTraces& traces = open_traces.get();
  const std::lock_guard lock(traces.mutex);
  traces.files.push_back(file_.get());
  traces.any = true;
}

Trace::~Trace() {
  try {
    close();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Callers that care call close().
  }
}

void Trace::close() {
  OpenTraces& traces = open_traces.get();
  const std::lock_guard lock(traces.mutex);
  const std::unique_ptr<File> file = std::move(file_);
  if (std::erase(traces.files, file.get()) == 0) return;
  traces.any = !traces.files.empty();
  file->complete();
}

bool tracing() { return open_traces.get().any.load(std::memory_order_relaxed); }

void trace_span(std::string_view name, std::string_view device, TraceClock::time_point start,
                TraceClock::time_point end, TraceDetails details) {
  if (!tracing()) return;
  Json span = {{"ph", "X"}, {"name", name}, {"dur", microseconds(end - start)}};
  for (const auto& detail : details) span["args"][std::string(detail.first)] = detail.second;
  const ThreadInfo thread = this_thread_info();
  OpenTraces& traces = open_traces.get();
  const std::lock_guard lock(traces.mutex);
  for (Trace::File* file : traces.files) file->add(span, device, thread, start);
}

TraceScope::~TraceScope() {
  try {
    if (start_) trace_span(name_, device_, *start_, TraceClock::now());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Without memory for it the span is lost, which is no reason to fail the work that it timed.
  }
}

}  // namespace plait
