// What a Profile holds, and how one run adds to it.
#pragma once

#include <plait/profile.hpp>

#include "base/leaf_mutex.hpp"
#include "plan/run/program.hpp"

namespace plait {

class Profile::Events {
 public:
  using Clock = RunObserver::Clock;

  /// `event` is a JSON object.
  void add(std::string event);
  std::vector<std::string> copy() const;

  const Clock::time_point origin = Clock::now();
  const std::chrono::system_clock::time_point wall_origin = std::chrono::system_clock::now();

 private:
  mutable LeafMutex mutex_;  // guards events_
  std::vector<std::string> events_;
};

namespace detail {

/// Lives for one run.
class RunProfiler final : public RunObserver {
 public:
  explicit RunProfiler(Profile& profile) : events_(profile.events()) {}

  void stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) override;
  /// Adds the steps and the run itself. They wait until now, so that making their text delays no step.
  void finish();

 private:
  struct Step {
    StepInfo info;
    Clock::time_point start, end;
  };

  Profile::Events& events_;
  Clock::time_point start_ = Clock::now();
  std::vector<Step> steps_;
};

}  // namespace detail
}  // namespace plait
