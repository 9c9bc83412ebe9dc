// The threads of one run: its caller, and whichever workers of the process's one compute pool are free.
#pragma once

#include <chrono>
#include <cstdint>

#include "base/checkpoint.hpp"
#include "base/function_ref.hpp"
#include "engine/pool/float_mode.hpp"
#include "engine/pool/stop.hpp"
#include "engine/pool/task_log.hpp"

namespace plait {

struct WorkerGroup;
class Pool;

/// The most threads that a run can use, its caller included.
unsigned pool_size();
/// 0 restores the default: PLAIT_THREADS, or the smaller of the affinity mask and the cgroup quota. No more
/// threads work at once than the mask has cores, or, for a test of their interplay, than `assumed_cores`
/// says.
void set_pool_size(unsigned threads, unsigned assumed_cores = 0);

/// Lives on the caller's stack for one run. While it does, that thread is in the standard floating-point
/// mode, as the workers are, and a `checkpoint` on any member throws once the run should stop. Once the pool
/// has started, neither it nor its loops allocate.
class Team {
 public:
  /// `threads` is clamped to the pool's size; 0 means all of it.
  explicit Team(unsigned threads, const StopCondition& stop = {});
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// Fixed for the team's life, even if the pool is resized.
  unsigned size() const { return size_; }

  /// Calls `body(index, member)` once for each index below `count`, and returns when all have finished.
  /// `member` is below size(), and no two threads have the same one at once, so it can select scratch memory.
  /// If `body` throws on any member, or the run is stopped, this throws, and some indices may be left out.
  void for_each(int64_t count, FunctionRef<void(int64_t index, unsigned member)> body);

  /// Throws Cancelled or Timeout if the run should stop. Only for the thread that made the team.
  void check_stop();

 private:
  struct StopCheck {
    void operator()() const { team->check_stop(); }
    Team* team;
  };

  void share(int64_t first, uint32_t count, FunctionRef<void(int64_t, unsigned)> body);
  void check_clock();

  Pool& pool_;
  unsigned size_;
  StopCondition stop_;
  std::unique_ptr<TaskLog> log_ = TaskLog::open();
  unsigned generation_;           ///< of the process that made the team
  const Pool* outer_pool_;        ///< the pool of a team that was already live on this thread
  WorkerGroup* group_ = nullptr;  ///< taken when a loop first has use for workers
  std::chrono::steady_clock::time_point next_poll_;
  ScopedFloatMode float_mode_{standard_float_mode};
  StopCheck check_{this};
  FunctionRef<void()> check_ref_{check_};
  ScopedCheck stoppable_{&check_ref_};
};

}  // namespace plait
