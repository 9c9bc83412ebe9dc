#include "engine/pool/task_log.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace plait {
namespace {

const char* const task_log_path = std::getenv("PLAIT_TASK_LOG");

int64_t nanoseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

std::unique_ptr<TaskLog> TaskLog::open() {
  return task_log_path != nullptr && *task_log_path != '\0' ? std::make_unique<TaskLog>() : nullptr;
}

TaskLog::~TaskLog() {
  const int64_t total = nanoseconds_since(start_);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(task_log_path, "ae"), std::fclose);
  if (!file) return;
  std::fprintf(file.get(), "run %" PRId64 "\n", total);
  for (const std::vector<int64_t>& loop : loops_) {
    std::fputs("loop", file.get());
    for (const int64_t time : loop) std::fprintf(file.get(), " %" PRId64, time);
    std::fputs("\n", file.get());
  }
}

void TaskLog::run_loop(int64_t count, FunctionRef<void(int64_t)> task) {
  std::vector<int64_t> times(count);
  for (int64_t index = 0; index < count; ++index) {
    const auto start = std::chrono::steady_clock::now();
    task(index);
    times[index] = nanoseconds_since(start);
  }
  loops_.push_back(std::move(times));
}

}  // namespace plait
