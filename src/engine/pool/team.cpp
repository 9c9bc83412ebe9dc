#include "engine/pool/team.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/coarse_clock.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/thread_registry.hpp"
#include "engine/pool/pool.hpp"
#include "engine/pool/spin.hpp"

namespace plait {
namespace {

using Clock = std::chrono::steady_clock;

// The pool in which this thread counts as a caller, so that nested teams count it once.
constinit thread_local const Pool* calling_pool = nullptr;

/// What the workers read for each index. It lies on the caller's stack, in cache lines of its own, since the
/// caller keeps writing to those around it.
class alignas(128) SharedLoop {
 public:
  explicit SharedLoop(WorkQueue::Body body) : body_(body) {}

  /// Only the caller can tell that the run should stop. A worker in a long task learns it at its next
  /// checkpoint.
  void stop() { is_stopping_ = true; }

  void operator()(int64_t index, unsigned member) const {
    if (member == 0) return body_(index, member);
    const auto leave_if_stopping = [this] {
      if (is_stopping_.load(std::memory_order_relaxed)) throw Abandoned();
    };
    const FunctionRef<void()> check(leave_if_stopping);
    const ScopedCheck stoppable(&check);
    try {
      body_(index, member);
    } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): another member has the reason
    } catch (const std::exception&) {
      if (!is_stopping_.exchange(true)) failure_ = std::current_exception();
    }
  }

  /// Once the loop has finished.
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Abandoned : std::exception {};

  WorkQueue::Body body_;
  mutable std::atomic<bool> is_stopping_ = false;
  mutable std::exception_ptr failure_;  // a worker's
};

}  // namespace

unsigned pool_size() { return Pool::instance().size(); }
void set_pool_size(unsigned threads, unsigned assumed_cores) {
  Pool::instance().resize(threads, assumed_cores);
}

Team::Team(unsigned threads, const StopCondition& stop)
    : pool_(Pool::instance()),
      size_(std::min(threads == 0 ? std::numeric_limits<unsigned>::max() : threads, pool_.size())),
      stop_(stop),
      generation_(fork_generation()),
      outer_pool_(std::exchange(calling_pool, &pool_)) {
  register_thread();
  if (outer_pool_ != &pool_) pool_.add_callers(1);
  if (stop_.interrupted != nullptr) next_poll_ = coarse_now() + poll_interval;
}

Team::~Team() {
  if (group_ != nullptr) pool_.close_group(*group_);
  if (outer_pool_ != &pool_) pool_.add_callers(-1);
  calling_pool = outer_pool_;
}

void Team::for_each(int64_t count, FunctionRef<void(int64_t index, unsigned member)> body) {
  if (log_) return log_->run_loop(count, [&](int64_t index) { check_stop(), body(index, 0); });
  for (int64_t next = 0; next < count;) {
    check_stop();
    if (size_ == 1 || count - next == 1 || !pool_.has_spare_cores()) {
      body(next++, 0);
    } else {
      const auto batch = std::min<int64_t>(count - next, std::numeric_limits<uint32_t>::max());
      share(next, batch, body);
      next += batch;
    }
  }
}

void Team::share(int64_t first, uint32_t count, FunctionRef<void(int64_t, unsigned)> body) {
  if (group_ == nullptr) group_ = &pool_.open_group(size_);
  WorkQueue& queue = group_->queue;
  SharedLoop loop(body);
  queue.post(first, count, pool_.concurrency(), loop);
  try {
    pool_.recruit(*group_);
    queue.work(0, [&] {
      check_stop();
      pool_.recruit(*group_);
      return true;
    });
    for (Spin spin; !queue.finished(); spin.pause()) check_stop();
  } catch (...) {
    // Workers may still be inside `body`, which lives on the stack that is about to unwind.
    loop.stop();
    queue.drop_unclaimed();
    for (Spin spin; !queue.finished() && generation_ == fork_generation();) spin.pause();
    throw;
  }
  loop.rethrow_failure();
}

void Team::check_stop() {
  if (stop_.cancelled != nullptr && stop_.cancelled->load(std::memory_order_relaxed)) {
    throw Cancelled("the run was cancelled");
  }
  if (stop_.deadline || stop_.interrupted != nullptr) check_clock();
  if (generation_ != fork_generation()) throw Cancelled("the run was in flight when the process forked");
}

void Team::check_clock() {
  if (stop_.deadline && Clock::now() >= *stop_.deadline)
    throw Timeout("the run did not finish within its timeout");
  if (stop_.interrupted == nullptr || coarse_now() < next_poll_) return;
  const ScopedFloatMode host_mode(float_mode_.outer());
  if ((*stop_.interrupted)()) throw Cancelled("the run was interrupted");
  next_poll_ = coarse_now() + poll_interval;
}

}  // namespace plait
