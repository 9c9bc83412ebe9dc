#include "api/profile.hpp"

#include <unistd.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "api/compile.hpp"
#include "base/replacement_file.hpp"

namespace plait {
namespace {

/// As onnxruntime has. They take some hundred megabytes.
constexpr size_t most_profile_events = 1'000'000;

std::string profile_event(const Profile::Events& events, std::string_view category, const std::string& name,
                          RunObserver::Clock::time_point start, RunObserver::Clock::time_point end,
                          nlohmann::json details) {
  using std::chrono::microseconds;
  const nlohmann::json event = {{"cat", category},
                                {"pid", getpid()},
                                {"tid", gettid()},
                                {"dur", std::chrono::round<microseconds>(end - start).count()},
                                {"ts", std::chrono::round<microseconds>(start - events.origin).count()},
                                {"ph", "X"},
                                {"name", name},
                                {"args", std::move(details)}};
  // Names come from the model's file, and need not be UTF-8.
  return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void Profile::Events::add(std::string event) {
  const std::lock_guard lock(mutex_);
  if (events_.size() < most_profile_events) events_.push_back(std::move(event));
}

std::vector<std::string> Profile::Events::copy() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

Profile::Profile() : events_(std::make_unique<Events>()) {}
Profile::~Profile() = default;

uint64_t Profile::start_ns() const {
  return std::chrono::nanoseconds(events_->wall_origin.time_since_epoch()).count();
}

void Profile::save(const std::filesystem::path& path) const {
  std::string text = "[";
  for (const std::string& event : events_->copy()) text.append(text.size() > 1 ? ",\n" : "\n").append(event);
  ReplacementFile file(path);
  file.write(text + "\n]\n");
  file.commit();
  if (file.error()) fail<Error>("cannot write the profile {}: {}", path.native(), file.error().message());
}

namespace detail {

void RunProfiler::stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) {
  if (steps_.size() < most_profile_events) steps_.push_back({step, start, end});
}

void RunProfiler::finish() {
  const Clock::time_point end = Clock::now();
  for (const Step& step : steps_) {
    const Node& node = *step.info.node;
    const std::string provider =
        step.info.device == "cpu" ? "CPUExecutionProvider" : std::string(step.info.device);
    events_.add(profile_event(events_, "Node", node.name + "_kernel_time", step.start, step.end,
                              {{"op_name", fused_name(node)},
                               {"provider", provider},
                               {"kernel", step.info.kernel},
                               {"node_index", std::to_string(step.info.id)}}));
  }
  events_.add(profile_event(events_, "Session", "model_run", start_, end, nlohmann::json::object()));
}

}  // namespace detail
}  // namespace plait
