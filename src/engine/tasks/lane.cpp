#include "engine/tasks/lane.hpp"

#include <pthread.h>

#include <algorithm>
#include <cfenv>
#include <tuple>

#include "base/error.hpp"
#include "engine/pool/spin.hpp"
#include "engine/pool/team.hpp"
#include "engine/pool/worker_thread.hpp"

namespace plait::engine {
namespace {

// About the cost of a few wake-ups, which a worker that outruns the pusher would otherwise pay per task.
constexpr std::chrono::microseconds patience{50};
// After these a thread queues for the lock, so that it cannot starve.
constexpr int max_naps = 8;
// Host tasks often block, so even a small pool gets several threads for them.
constexpr size_t least_width = 4;
// Each task that waits for another keeps a thread.
constexpr size_t max_blocked = 256;

constinit std::mutex scheduler_mutex;

// After those of base/fork.cpp, so that a fork takes this lock before theirs.
[[gnu::constructor(102)]] void install_fork_handlers() {
  const auto unlock = [] { scheduler_mutex.unlock(); };
  pthread_atfork([] { scheduler_mutex.lock(); }, unlock, unlock);
}

bool runs_later(const Task* a, const Task* b) {
  return std::tie(a->urgency, a->priority, b->sequence) < std::tie(b->urgency, b->priority, a->sequence);
}

}  // namespace

Lock lock_scheduler() {
  Lock lock(scheduler_mutex, std::defer_lock);
  relock(lock);
  return lock;
}

// The lock is held for tens of nanoseconds, so missing it twice means that tiny tasks are pouring through.
// Those go several times faster on one thread, with their data in its cache, than passed between cores, so
// the loser takes a nap that nobody has to wake it from.
void relock(Lock& lock) {
  if (lock.try_lock()) return;
  for (Spin spin; spin.pause().count() == 0;) {
  }
  for (int nap = 0; nap < max_naps; ++nap) {
    if (lock.try_lock()) return;
    std::this_thread::sleep_for(patience);
  }
  lock.lock();
}

Lane::Lane(std::string name, std::function<void(Lane&, Worker&)> serve)
    : name_(std::move(name)), serve_(std::move(serve)), belongs_to_device_(is_device_lane(name_)) {
  require<InputError>(
      name_ == "host" || (!device().empty() && (name_.ends_with("-launch") || name_.ends_with("-copy"))),
      "there is no lane '{}': expected 'host', 'DEVICE-launch' or 'DEVICE-copy'", name_);
}

size_t Lane::width() const { return belongs_to_device_ ? 1 : std::max<size_t>(pool_size(), least_width); }

void Lane::admit() {
  if (serve_ && workers_.empty()) add_worker();
  // So that add_ready cannot fail.
  if (ready_.capacity() <= unfinished_) ready_.reserve(2 * unfinished_ + 1);
  ++unfinished_;
}

void Lane::add_ready(Task& task) {
  ready_.push_back(&task);
  std::push_heap(ready_.begin(), ready_.end(), runs_later);
  has_ready_.store(true, std::memory_order_relaxed);
  dispatch();
}

void Lane::reorder() { std::make_heap(ready_.begin(), ready_.end(), runs_later); }

Task* Lane::take(uint64_t urgency) {
  if (ready_.empty() || ready_.front()->urgency < urgency) return nullptr;
  std::pop_heap(ready_.begin(), ready_.end(), runs_later);
  Task* task = ready_.back();
  ready_.pop_back();
  has_ready_.store(!ready_.empty(), std::memory_order_relaxed);
  return task;
}

// An idle worker lingers before it sleeps, and nobody pays to wake it meanwhile. One spins; the others nap.
Task* Lane::next(Lock& lock, Worker& worker) {
  for (bool lingered = false; !worker.retired; lingered = !lingered) {
    if (!ready_.empty() && running_ < width()) {
      --seeking_;
      ++running_;
      Task* task = take();
      dispatch();
      return task;
    }
    if (lingered) {
      --seeking_;
      worker.asleep = true;
      worker.woken.wait(lock, [&] { return !worker.asleep || worker.retired; });
    } else if (spinning_) {
      worker.woken.wait_for(lock, patience);
    } else {
      spin_for_task(lock);
    }
  }
  return nullptr;
}

void Lane::spin_for_task(Lock& lock) {
  spinning_ = true;
  lock.unlock();
  for (Spin spin; !has_ready_.load(std::memory_order_relaxed) && spin.pause() < patience;) {
  }
  relock(lock);
  spinning_ = false;
}

void Lane::rest() {
  --running_;
  ++seeking_;
}

void Lane::block() {
  if (!serve_) return;
  require<LimitError>(blocked_ < max_blocked,
                      "{} tasks on the lane {} are waiting already, which is the limit", blocked_, name_);
  if (workers_.size() == blocked_ + 1) add_worker();
  ++blocked_;
  --running_;
  dispatch();
}

void Lane::unblock() {
  if (!serve_) return;
  --blocked_;
  ++running_;
}

void Lane::start() {
  while (serve_ && workers_.size() < width()) add_worker();
}

void Lane::retire(Workers& retired) {
  if (unfinished_ > 0) return;
  for (std::unique_ptr<Worker>& worker : workers_) {
    worker->retired = true;
    worker->woken.notify_one();
    retired.push_back(std::move(worker));
  }
  workers_.clear();
  seeking_ = 0;
}

void Lane::add_worker() {
  workers_.reserve(workers_.size() + 1);
  auto worker = std::make_unique<Worker>();
  const std::string name = belongs_to_device_ ? name_ : fmt::format("{}-{}", name_, workers_.size());
  worker->thread = start_worker_thread(name, Signals::inherited, [this, self = worker.get()] {
    // The thread's maker may be in the middle of a run, with the kernels' mode.
    std::fesetenv(FE_DFL_ENV);
    serve_(*this, *self);
  });
  workers_.push_back(std::move(worker));
  ++seeking_;
}

// One seeker is enough: when it takes a task and leaves others, it calls the next.
void Lane::dispatch() {
  if (!serve_ || seeking_ > 0 || ready_.empty() || running_ >= width()) return;
  const auto sleeper = std::find_if(workers_.begin(), workers_.end(), [](auto& w) { return w->asleep; });
  if (sleeper != workers_.end()) {
    (*sleeper)->asleep = false;
    (*sleeper)->woken.notify_one();
    ++seeking_;
    return;
  }
  try {
    add_worker();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // admit() and block() leave one worker that will get to the task.
  }
}

}  // namespace plait::engine
