// The process's compute workers, and how they are lent to teams. Callers and busy workers together stay
// within the pool's size: when as many threads run models as there are cores, the workers sleep.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/pool/work_queue.hpp"

namespace plait {

/// A work queue and the workers that are assigned to it. They stay for a moment after its team has gone, so
/// that the next run finds them awake and with the same member numbers.
struct WorkerGroup {
  explicit WorkerGroup(unsigned size) : queue(size), occupied(size) {}

  WorkQueue queue;
  std::vector<bool> occupied;  ///< by member; the caller is member 0
  std::atomic<int> workers = 0;
  std::atomic<bool> open = false;  ///< a team has it
};

class Pool {
 public:
  /// This process's pool. A forked child abandons its parent's, and gets one without workers.
  static Pool& instance();
  Pool();

  unsigned size() const { return size_.load(std::memory_order_relaxed); }
  /// How many threads work at once. More than there are cores would only take turns.
  unsigned concurrency() const { return std::min(size(), cores_.load(std::memory_order_relaxed)); }
  /// See set_pool_size. Runs in progress carry on.
  void resize(unsigned threads, unsigned cores);
  /// Starts the workers now rather than on first use.
  void start();
  /// Joins the workers. They start again when a loop has use for them.
  void stop();

  /// Counts the threads that have a live team.
  void add_callers(int change) { callers_.fetch_add(change, std::memory_order_relaxed); }
  bool has_spare_cores() const { return spare_cores() > 0; }

  WorkerGroup& open_group(unsigned size);
  void close_group(WorkerGroup& group);
  /// Wakes workers for the group, if it has fewer than its share. Otherwise this costs a few loads.
  void recruit(WorkerGroup& group);

 private:
  struct Worker {
    std::thread thread;
    std::condition_variable woken;
    WorkerGroup* group = nullptr;
    unsigned member = 0;
  };

  int spare_cores() const {
    return static_cast<int>(concurrency()) - callers_.load(std::memory_order_relaxed);
  }
  bool may_assign(const WorkerGroup& group, int more) const;
  bool has_vacancy(const WorkerGroup& group) const;
  void start_workers();
  void join_workers();
  void run_worker(Worker& worker);
  bool serve(WorkerGroup& group, unsigned member);

  // Read without the lock, as hints, between the indices of a loop.
  std::atomic<unsigned> size_, cores_;
  std::atomic<int> callers_ = 0;
  std::atomic<int> open_groups_ = 0;
  std::atomic<int> assigned_ = 0;
  std::atomic<int> worker_limit_;  ///< below size - 1 if the system refused a thread
  std::atomic<bool> stopping_ = false;

  std::mutex lifecycle_mutex_;  ///< orders start, stop and resize; taken before `mutex_`
  std::mutex mutex_;            ///< guards what follows, and every assignment of a worker to a group
  std::deque<WorkerGroup> groups_;
  std::deque<Worker> workers_;
};

}  // namespace plait
