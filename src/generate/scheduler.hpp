// Sharing a model's runs among generations. There is no thread for it: a caller that lacks a token runs the
// next step for everyone, and the others wait for that.
#pragma once

#include <condition_variable>
#include <mutex>

#include "generate/decoder.hpp"
#include "generate/prefix_caches.hpp"
#include "generate/sampler.hpp"

namespace plait::detail {

struct Sequence {
  Sequence(Sampling sampling, std::vector<int64_t> tokens, size_t end)
      : sampling(std::move(sampling)), end(end), tokens(std::move(tokens)), delivered(this->tokens.size()) {}

  const Sampling sampling;
  const size_t end;  ///< the most tokens, with the prompt's
  std::atomic<int64_t> reused = 0;

  // The scheduler's lock guards what follows. During a step, only its runner changes `tokens` and uses
  // `state`.
  std::vector<int64_t> tokens;
  size_t delivered;
  std::optional<State> state;
  Finish finish = Finish::running;
  std::exception_ptr error;  ///< thrown once every token is delivered
  int waiters = 0;
  bool is_in_step = false;
  bool runs_alone = false;  ///< it shared a step that failed, and may be to blame
};

class StepScheduler {
 public:
  StepScheduler(const Model& model, int64_t context) : decoder_(model, context), prefixes_(context) {}

  /// A token, or why there is none.
  std::variant<int64_t, Finish> next(const std::shared_ptr<Sequence>& sequence, const RunOptions& options);
  void close(Sequence& sequence);

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Fills `step_`. Some sequence has a waiter and no token for it.
  void choose_step();
  void run_step(Lock& lock, const RunOptions& options);
  /// Without the lock: runs the model, and fills `choices_`.
  void compute(const RunOptions& options);
  void accept(Sequence& sequence, int64_t token);
  /// Lets a sequence that has ended go, unless it is in the step.
  void retire(Sequence& sequence);

  // Only the runner of a step uses these.
  Decoder decoder_;
  Sampler sampler_;
  std::vector<std::shared_ptr<Sequence>> step_;
  std::vector<State*> states_;
  std::vector<int64_t> fed_;
  std::vector<std::variant<std::monostate, int64_t, std::exception_ptr>> choices_;

  std::mutex mutex_;  // guards what follows
  std::condition_variable stepped_;
  std::list<std::shared_ptr<Sequence>> running_;  // from the one that has gone longest without a step
  PrefixCaches prefixes_;
  bool is_stepping_ = false;
};

}  // namespace plait::detail
