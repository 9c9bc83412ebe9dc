// Adding spans to the open traces. Each device is a group of rows, with one for each thread that drove it.
#pragma once

#include <chrono>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

namespace plait {

using TraceClock = std::chrono::steady_clock;
using TraceDetails = std::initializer_list<std::pair<std::string_view, std::string_view>>;

/// Whether any trace is open.
bool tracing();

/// Records a span on the calling thread's row.
void trace_span(std::string_view name, std::string_view device, TraceClock::time_point start,
                TraceClock::time_point end, TraceDetails details = {});

/// A span that lasts for the scope. The strings must too.
class TraceScope {
 public:
  TraceScope(std::string_view name, std::string_view device) : name_(name), device_(device) {
    if (tracing()) start_ = TraceClock::now();
  }
  ~TraceScope();
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;

 private:
  std::string_view name_;
  std::string_view device_;
  std::optional<TraceClock::time_point> start_;
};

}  // namespace plait
