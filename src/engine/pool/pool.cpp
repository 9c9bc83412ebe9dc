#include "engine/pool/pool.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "engine/pool/cpu_limits.hpp"
#include "engine/pool/float_mode.hpp"
#include "engine/pool/spin.hpp"
#include "engine/pool/worker_thread.hpp"

namespace plait {
namespace {

// Within a run, a worker sleeps only through a serial step so long that waking it adds about a percent.
constexpr std::chrono::microseconds patience_in_run{2000};
// Long enough to bridge back-to-back runs from Python.
constexpr std::chrono::microseconds patience_after_run{250};
// Each woken worker wakes as many again, which keeps the system calls for a large pool off the caller.
constexpr int wakes_per_recruit = 2;

constinit PerProcess<Pool> process_pool;
// Outside the pool, so that a forked child keeps it.
constinit std::atomic<unsigned> requested_size = 0, assumed_cores = 0;

unsigned size_for(unsigned request) { return request > 0 ? request : default_pool_size(); }

unsigned cores_for(unsigned assumed) { return assumed > 0 ? assumed : affinity_cores(); }

}  // namespace

Pool& Pool::instance() { return process_pool.get(); }

Pool::Pool()
    : size_(size_for(requested_size)),
      cores_(cores_for(assumed_cores)),
      worker_limit_(static_cast<int>(size()) - 1) {}

void Pool::resize(unsigned threads, unsigned cores) {
  require<InputError>(threads <= max_pool_size, "cannot use {} threads: expected at most {}", threads,
                      max_pool_size);
  const unsigned new_size = size_for(threads);
  const std::lock_guard lifecycle(lifecycle_mutex_);
  requested_size = threads;
  assumed_cores = cores;
  cores_ = cores_for(cores);
  if (size_.exchange(new_size) != new_size) join_workers();
}

void Pool::start() {
  const std::lock_guard lifecycle(lifecycle_mutex_);
  const std::lock_guard lock(mutex_);
  start_workers();
}

void Pool::stop() {
  const std::lock_guard lifecycle(lifecycle_mutex_);
  join_workers();
}

void Pool::start_workers() {
  while (static_cast<int>(workers_.size()) < worker_limit_) {
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = start_worker_thread(fmt::format("compute-{}", workers_.size() - 1), Signals::blocked,
                                          [this, &worker] { run_worker(worker); });
    } catch (const std::bad_alloc&) {
      // Memory may be back by the next run.
      workers_.pop_back();
      return;
    } catch (const std::exception&) {
      // Callers can do all the work themselves, so a limit on threads only makes runs slower.
      workers_.pop_back();
      worker_limit_ = static_cast<int>(workers_.size());
    }
  }
}

void Pool::join_workers() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  for (Worker& worker : workers_) worker.woken.notify_one();
  for (Worker& worker : workers_) worker.thread.join();
  lock.lock();
  workers_.clear();
  worker_limit_ = static_cast<int>(size()) - 1;
  stopping_ = false;
}

WorkerGroup& Pool::open_group(unsigned size) {
  const std::lock_guard lock(mutex_);
  // A group serves teams of one size only, so a worker left over from the last holds a valid member number.
  WorkerGroup* best = nullptr;
  for (WorkerGroup& group : groups_) {
    if (group.open || group.queue.size() != size) continue;
    if (best == nullptr || group.workers > best->workers) best = &group;
  }
  if (best == nullptr) best = &groups_.emplace_back(size);
  best->open = true;
  ++open_groups_;
  return *best;
}

void Pool::close_group(WorkerGroup& group) {
  --open_groups_;
  group.open = false;
}

// The cores that callers leave are split evenly between the open groups, rounded up.
bool Pool::may_assign(const WorkerGroup& group, int more) const {
  const int spare = spare_cores();
  return !stopping_ && assigned_ + more <= spare && (group.workers + more - 1) * open_groups_ < spare;
}

bool Pool::has_vacancy(const WorkerGroup& group) const {
  return group.workers + 1 < static_cast<int>(group.queue.members()) && assigned_ < worker_limit_ &&
         group.open && may_assign(group, 1);
}

void Pool::recruit(WorkerGroup& group) {
  for (int woken = 0; woken < wakes_per_recruit && has_vacancy(group); ++woken) {
    const std::lock_guard lock(mutex_);
    if (!has_vacancy(group)) return;
    start_workers();
    const auto idle = std::find_if(workers_.begin(), workers_.end(),
                                   [](const Worker& worker) { return worker.group == nullptr; });
    if (idle == workers_.end()) return;
    idle->group = &group;
    idle->member =
        std::find(group.occupied.begin() + 1, group.occupied.end(), false) - group.occupied.begin();
    group.occupied[idle->member] = true;
    ++group.workers;
    ++assigned_;
    idle->woken.notify_one();
  }
}

void Pool::run_worker(Worker& worker) {
  const ScopedFloatMode float_mode(standard_float_mode);
  std::unique_lock lock(mutex_);
  while (true) {
    worker.woken.wait(lock, [&] { return worker.group != nullptr || stopping_; });
    if (worker.group == nullptr) return;
    WorkerGroup& group = *worker.group;
    lock.unlock();
    recruit(group);
    const bool crowded = serve(group, worker.member);
    lock.lock();
    // All the workers notice a crowd at once, but only some need to leave.
    if (crowded && may_assign(group, 0)) continue;
    group.occupied[worker.member] = false;
    --group.workers;
    --assigned_;
    worker.group = nullptr;
  }
}

// Works on the group's loops. Returns true if the core is needed elsewhere, and false if the loops dried up.
bool Pool::serve(WorkerGroup& group, unsigned member) {
  for (Spin spin;;) {
    const uint32_t loop = group.queue.loop_number();
    // Loops that are too small to have a share for this member do not keep it awake.
    if (member < group.queue.members()) spin = Spin();
    bool welcome = true;
    group.queue.work(member, [&] { return welcome = may_assign(group, 0); });
    if (!welcome) return true;
    while (group.queue.loop_number() == loop) {
      if (!may_assign(group, 0)) return true;
      if (spin.pause() > (group.open ? patience_in_run : patience_after_run)) return false;
    }
  }
}

}  // namespace plait
