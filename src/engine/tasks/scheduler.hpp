// Moves tasks from push to lane to finish, and keeps the waits and the failures that nobody has seen.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <string_view>

#include "engine/tasks/lane.hpp"
#include "engine/tasks/task.hpp"

namespace plait::engine {

class Scheduler {
 public:
  /// This process's scheduler. A forked child abandons its parent's, with the tasks in it.
  static Scheduler& instance();
  /// Throws InputError if PLAIT_ENGINE is wrong.
  Scheduler();

  /// `freed` is a variable for the task to delete.
  void push(std::function<void()> body, const TaskOptions& options, Variable* freed = nullptr);
  /// Takes a variable whose last handle has gone, and deletes it after its last task.
  static void free(std::unique_ptr<Variable> variable);

  /// Keeps the task that the calling thread runs unfinished until release().
  Task& hold_current_task();
  enum class Outcome { completed, dropped };
  void release(Task& task, Outcome outcome, std::exception_ptr error);

  /// For one variable, or for all tasks if it is null. A task may keep its place on its lane meanwhile, if it
  /// waits only for devices' lanes.
  void wait(Variable* variable, const Interrupted& interrupted, bool keeps_lane = false);
  void start();
  void stop(const Interrupted& interrupted);

  bool is_serial() const { return serial_; }
  /// False in a child, for the scheduler of its parent.
  bool is_current() const;

 private:
  Task* current_task() const;
  Lane& lane_named(std::string_view name);
  void make_ready(Task& task);
  void serve(Lane& lane, Lane::Worker& worker);
  bool execute(Lock& lock, Task& task);
  void run_inline(Lock& lock, uint64_t urgency);
  void record_failure(Task& task, std::exception_ptr error);
  void drop_hold(Task& task);
  void finish(Task& task);

  void await(Lock& lock, Wait& wait, const Interrupted& interrupted);
  void prepare_to_block(Task& task, const Wait& wait);
  std::shared_ptr<Failure> report(Wait& wait);
  static void print_unreported_failures();

  const unsigned generation_;
  /// No workers: whoever makes a task ready runs it, from the host lane's queue.
  const bool serial_;
  std::mutex lifecycle_mutex_;  ///< held while workers are joined; taken before the scheduler's lock

  // Guarded by the scheduler's lock.
  std::map<std::string, Lane, std::less<>> lanes_;
  /// Freeing on a worker what the pusher allocated makes the two fight over malloc's lock.
  std::vector<std::unique_ptr<Task>> spare_tasks_;
  Sequence pushed_ = 0;
  size_t unfinished_ = 0;
  uint64_t urgency_ = 0;
  std::vector<Wait*> waits_;
  std::condition_variable wait_ended_;
  /// By the root of the task that failed.
  std::multimap<Sequence, std::shared_ptr<Failure>> unreported_;
};

}  // namespace plait::engine
