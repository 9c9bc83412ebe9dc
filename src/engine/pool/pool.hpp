// The process's compute workers, and how they are lent to teams. Callers and seated workers together stay
// within the pool's size: when as many threads run models as there are cores, the workers sleep.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/pool/board.hpp"

namespace plait {

/// A board and the workers seated at it. They stay for a moment after its team has gone, so that the next
/// run finds them awake and in the same seats.
struct Table {
  explicit Table(unsigned size) : board(size), occupied(size) {}

  Board board;
  std::vector<bool> occupied;  ///< by member; the caller is member 0
  std::atomic<int> seated = 0;
  std::atomic<bool> open = false;  ///< a team has it
};

class Pool {
 public:
  /// This process's pool. A forked child abandons its parent's, and gets one without workers.
  static Pool& instance();
  Pool();

  unsigned size() const { return size_.load(std::memory_order_relaxed); }
  /// 0 restores the default. Runs in progress carry on.
  void resize(unsigned threads);
  /// Starts the workers now rather than on first use.
  void start();
  /// Joins the workers. They start again when a loop has use for them.
  void stop();

  /// Counts the threads that have a live team.
  void add_callers(int change) { callers_.fetch_add(change, std::memory_order_relaxed); }
  bool has_spare_cores() const { return spare_cores() > 0; }

  Table& open_table(unsigned size);
  void close_table(Table& table);
  /// Wakes workers for the table's empty seats, if it is due any. Costs a few loads otherwise.
  void recruit(Table& table);

 private:
  struct Worker {
    std::thread thread;
    std::condition_variable woken;
    Table* table = nullptr;
    unsigned member = 0;
  };

  int spare_cores() const { return static_cast<int>(size()) - callers_.load(std::memory_order_relaxed); }
  bool may_seat(const Table& table, int more) const;
  bool has_vacancy(const Table& table) const;
  void start_workers();
  void join_workers();
  void run_worker(Worker& worker);
  bool serve(Table& table, unsigned member);

  // Read without the lock, as hints, between the indices of a loop.
  std::atomic<unsigned> size_;
  std::atomic<int> callers_ = 0;
  std::atomic<int> open_tables_ = 0;
  std::atomic<int> seated_ = 0;
  std::atomic<int> worker_limit_;  ///< below size - 1 if the system refused a thread
  std::atomic<bool> stopping_ = false;

  std::mutex lifecycle_mutex_;  ///< orders start, stop and resize; taken before `mutex_`
  std::mutex mutex_;            ///< guards what follows, and all changes of seating
  std::deque<Table> tables_;
  std::deque<Worker> workers_;
};

}  // namespace plait
