// The tasks of one run. They may refer to its caller's stack, since none runs once the group is gone. Their
// failures go to that caller alone, and never to engine::wait_all.
#pragma once

#include <atomic>
#include <memory>
#include <plait/engine.hpp>

#include "engine/pool/team.hpp"

namespace plait {

class TaskGroup {
 public:
  TaskGroup();
  ~TaskGroup();
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  void push(std::function<void()> body, engine::TaskOptions options);
  /// Waits for every task. After a failure, or once `team` has to stop, it waits only for those that have
  /// started, and throws the reason.
  void wait(Team& team);
  /// True after either. Tasks that have not started are then skipped, and a long one should return early.
  const std::atomic<bool>& stopped() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  engine::Var all_;  // every task reads it
  bool only_devices_ = true;
};

}  // namespace plait
