// Puts the steps of a run into the debug log and the open traces.
#pragma once

#include "plan/run/program.hpp"

namespace plait::detail {

enum class RunMode { sync, async };

class RunRecorder final : public RunObserver {
 public:
  /// Whether there is a log or a trace to write to.
  static bool is_wanted();

  /// `next`, unless it is null, sees everything too.
  RunRecorder(RunMode mode, RunObserver* next)
      : mode_(mode == RunMode::sync ? "sync" : "async"), next_(next) {}

  void specialised(Clock::time_point start, Clock::time_point end) override;
  void stepped(const StepInfo& step, Clock::time_point start, Clock::time_point end) override;

 private:
  std::string_view mode_;
  RunObserver* next_;
};

}  // namespace plait::detail
