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
constinit std::atomic<unsigned> requested_size = 0;

unsigned size_for(unsigned request) { return request > 0 ? request : default_pool_size(); }

}  // namespace

Pool& Pool::instance() { return process_pool.get(); }

Pool::Pool() : size_(size_for(requested_size)), worker_limit_(static_cast<int>(size()) - 1) {}

void Pool::resize(unsigned threads) {
  require<InputError>(threads <= max_pool_size, "cannot use {} threads: expected at most {}", threads,
                      max_pool_size);
  const unsigned new_size = size_for(threads);
  const std::lock_guard lifecycle(lifecycle_mutex_);
  requested_size = threads;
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

Table& Pool::open_table(unsigned size) {
  const std::lock_guard lock(mutex_);
  // A table serves teams of one size only, so a worker left over from the last holds a valid member number.
  Table* best = nullptr;
  for (Table& table : tables_) {
    if (table.open || table.board.size() != size) continue;
    if (best == nullptr || table.seated > best->seated) best = &table;
  }
  if (best == nullptr) best = &tables_.emplace_back(size);
  best->open = true;
  ++open_tables_;
  return *best;
}

void Pool::close_table(Table& table) {
  --open_tables_;
  table.open = false;
}

// The cores that callers leave are split evenly between the open tables, rounded up.
bool Pool::may_seat(const Table& table, int more) const {
  const int spare = spare_cores();
  return !stopping_ && seated_ + more <= spare && (table.seated + more - 1) * open_tables_ < spare;
}

bool Pool::has_vacancy(const Table& table) const {
  return table.seated + 1 < static_cast<int>(table.board.size()) && seated_ < worker_limit_ && table.open &&
         may_seat(table, 1);
}

void Pool::recruit(Table& table) {
  for (int woken = 0; woken < wakes_per_recruit && has_vacancy(table); ++woken) {
    const std::lock_guard lock(mutex_);
    if (!has_vacancy(table)) return;
    start_workers();
    const auto idle = std::find_if(workers_.begin(), workers_.end(),
                                   [](const Worker& worker) { return worker.table == nullptr; });
    if (idle == workers_.end()) return;
    idle->table = &table;
    idle->member =
        std::find(table.occupied.begin() + 1, table.occupied.end(), false) - table.occupied.begin();
    table.occupied[idle->member] = true;
    ++table.seated;
    ++seated_;
    idle->woken.notify_one();
  }
}

void Pool::run_worker(Worker& worker) {
  const ScopedFloatMode float_mode(standard_float_mode);
  std::unique_lock lock(mutex_);
  while (true) {
    worker.woken.wait(lock, [&] { return worker.table != nullptr || stopping_; });
    if (worker.table == nullptr) return;
    Table& table = *worker.table;
    lock.unlock();
    recruit(table);
    const bool crowded = serve(table, worker.member);
    lock.lock();
    // All the workers notice a crowd at once, but only some need to leave.
    if (crowded && may_seat(table, 0)) continue;
    table.occupied[worker.member] = false;
    --table.seated;
    --seated_;
    worker.table = nullptr;
  }
}

// Works on the table's loops. Returns true if the core is needed elsewhere, and false if the loops dried up.
bool Pool::serve(Table& table, unsigned member) {
  while (true) {
    const uint32_t loop = table.board.loop_number();
    bool welcome = true;
    table.board.work(member, [&] { return welcome = may_seat(table, 0); });
    if (!welcome) return true;
    for (Spin spin; table.board.loop_number() == loop;) {
      if (!may_seat(table, 0)) return true;
      if (spin.pause() > (table.open ? patience_in_run : patience_after_run)) return false;
    }
  }
}

}  // namespace plait
