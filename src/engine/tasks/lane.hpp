// A queue of ready tasks, and the threads that take from it. Lanes have threads of their own, apart from the
// compute pool, so a task that blocks cannot starve a model. Every call needs the scheduler's lock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "engine/tasks/task.hpp"

namespace plait::engine {

using Lock = std::unique_lock<std::mutex>;

/// The lock of all tasks, variables and lanes. Nothing foreign runs under it, so a fork can wait for it.
Lock lock_scheduler();
void relock(Lock& lock);

/// A driver's queue wants its calls in order from one thread. The CPU has none, and runs several models at
/// once.
inline bool is_device_lane(std::string_view name) { return name != "host" && name != "cpu-launch"; }

class Lane {
 public:
  struct Worker {
    std::thread thread;
    std::condition_variable woken;
    bool asleep = false;
    bool retired = false;
  };
  using Workers = std::vector<std::unique_ptr<Worker>>;

  /// Workers call `serve`, which takes tasks with next(). Without it the lane has no workers, and callers
  /// take the tasks. Throws InputError for a name that no lane can have.
  Lane(std::string name, std::function<void(Lane&, Worker&)> serve);

  const std::string& name() const { return name_; }
  /// "host" for the host's lane.
  std::string_view device() const { return std::string_view(name_).substr(0, name_.rfind('-')); }

  /// Counts a task that has been pushed. Throws LimitError if no thread can be had to run it.
  void admit();
  void add_ready(Task& task);
  /// After the urgency of ready tasks has changed.
  void reorder();
  /// The best ready task, if it is at least this urgent.
  Task* take(uint64_t urgency = 0);

  /// Blocks until there is a task for the worker, which counts as running until rest(). Null once retired.
  Task* next(Lock& lock, Worker& worker);
  void rest();
  /// A running task starts to wait, and another thread takes its place. Throws if none may.
  void block();
  void unblock();
  void dismiss() { --unfinished_; }

  void start();
  /// If the lane has no unfinished task, ends its workers and moves them to `retired`, for joining.
  void retire(Workers& retired);

 private:
  size_t width() const;
  void add_worker();
  void spin_for_task(Lock& lock);
  void dispatch();

  std::string name_;
  std::function<void(Lane&, Worker&)> serve_;
  bool belongs_to_device_;
  std::vector<Task*> ready_;             ///< a heap
  std::atomic<bool> has_ready_ = false;  ///< for the worker that spins without the lock
  Workers workers_;
  size_t unfinished_ = 0;
  size_t running_ = 0;
  size_t blocked_ = 0;
  size_t seeking_ = 0;  ///< workers that are awake and will look at the queue before they sleep
  bool spinning_ = false;
};

}  // namespace plait::engine
