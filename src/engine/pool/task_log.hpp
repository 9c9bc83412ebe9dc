// With PLAIT_TASK_LOG, a run does its loops' tasks on its own thread, and appends their times to that file.
// From those, bench/scaling.py simulates more cores than the machine has.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.hpp"

namespace plait {

class TaskLog {
 public:
  /// Null unless the variable was set when the library was loaded.
  static std::unique_ptr<TaskLog> open();
  TaskLog() = default;
  /// Writes a line with the run's nanoseconds, and then a line for each loop with those of its tasks.
  ~TaskLog();
  TaskLog(const TaskLog&) = delete;
  TaskLog& operator=(const TaskLog&) = delete;

  void run_loop(int64_t count, FunctionRef<void(int64_t index)> task);

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<std::vector<int64_t>> loops_;
};

}  // namespace plait
