#include "generate/scheduler.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace plait::detail {
namespace {

/// A prompt goes in chunks, which bounds its memory and the time for which others wait. With so many rows,
/// reading the weights takes a few hundredths of a product's time.
constexpr size_t chunk_tokens = 256;
constexpr size_t most_in_step = 16;
/// A sequence whose caller is elsewhere shares steps until it is so many tokens ahead.
constexpr size_t most_ahead = 8;

size_t unfed(const Sequence& sequence) {
  return sequence.tokens.size() - (sequence.state ? sequence.state->length() : 0);
}
bool is_awaited(const Sequence& sequence) {
  return sequence.waiters > 0 && sequence.delivered == sequence.tokens.size();
}
bool can_share(const Sequence& sequence) {
  return sequence.state && unfed(sequence) == 1 && !sequence.runs_alone;
}

}  // namespace

std::variant<int64_t, Finish> StepScheduler::next(const std::shared_ptr<Sequence>& sequence,
                                                  const RunOptions& options) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  RunOptions stop{.timeout = options.timeout, .cancel = options.cancel, .interrupted = options.interrupted};
  require<InputError>(!options.timeout || options.timeout->count() >= 0,
                      "the timeout must be 0 seconds or more");

  Lock lock(mutex_);
  if (sequence->finish == Finish::running && std::ranges::find(running_, sequence) == running_.end())
    running_.push_front(sequence);
  const auto leave = [&](Sequence* waiting) {
    if (!lock.owns_lock()) lock.lock();
    --waiting->waiters;
  };
  ++sequence->waiters;
  const std::unique_ptr<Sequence, decltype(leave)> waiting(sequence.get(), leave);
  while (sequence->delivered == sequence->tokens.size()) {
    if (sequence->error) std::rethrow_exception(sequence->error);
    if (sequence->finish != Finish::running) return sequence->finish;
    if (options.timeout) stop.timeout = *options.timeout - (Clock::now() - start);
    require<Timeout>(!stop.timeout || stop.timeout->count() > 0, "no token came within the timeout");
    if (!is_stepping_) {
      run_step(lock, stop);
    } else {
      stepped_.wait_for(lock, std::chrono::milliseconds(20));
      lock.unlock();
      require<Cancelled>(
          (stop.cancel == nullptr || !*stop.cancel) && !(stop.interrupted && stop.interrupted()),
          "the generation was interrupted");
      lock.lock();
    }
  }
  return sequence->tokens[sequence->delivered++];
}

void StepScheduler::close(Sequence& sequence) {
  const Lock lock(mutex_);
  sequence.finish = Finish::stop;
  sequence.delivered = sequence.tokens.size();
  retire(sequence);
  stepped_.notify_all();
}

void StepScheduler::retire(Sequence& sequence) {
  if (sequence.finish == Finish::running || sequence.is_in_step) return;
  if (sequence.state && !sequence.error) prefixes_.keep(std::move(*sequence.state), sequence.tokens);
  sequence.state.reset();
  running_.remove_if([&](const auto& other) { return other.get() == &sequence; });
}

// A new prompt is taken before the others' tokens, so that it joins them soon; after that, all take turns.
void StepScheduler::choose_step() {
  const auto first =
      std::ranges::find_if(running_, [](const auto& sequence) { return is_awaited(*sequence); });
  Sequence& head = **first;
  if (!head.state) {
    head.state = prefixes_.take(head.tokens);
    if (!head.state) head.state = decoder_.new_state();
    head.reused = head.state->length();
  }
  step_.assign(1, *first);
  for (const auto& other : running_) {
    if (decoder_.shares_steps() && can_share(head) && other != *first && can_share(*other) &&
        step_.size() < most_in_step && other->tokens.size() - other->delivered < most_ahead)
      step_.push_back(other);
  }
  for (const auto& sequence : step_) {
    sequence->is_in_step = true;
    running_.splice(running_.end(), running_, std::ranges::find(running_, sequence));
  }
}

void StepScheduler::compute(const RunOptions& options) {
  states_.clear();
  fed_.clear();
  for (const auto& sequence : step_) {
    states_.push_back(&sequence->state.value());
    const auto first = sequence->tokens.begin() + sequence->state.value().length();
    fed_.insert(fed_.end(), first, first + static_cast<ptrdiff_t>(std::min(unfed(*sequence), chunk_tokens)));
  }
  decoder_.run(states_, fed_, options);
  for (size_t i = 0; i < step_.size(); ++i) {
    if (unfed(*step_[i]) > 0) continue;
    try {
      choices_[i] =
          sampler_.choose(step_[i]->sampling, step_[i]->tokens, decoder_.logits(static_cast<int64_t>(i)));
    } catch (const std::exception&) {
      choices_[i] = std::current_exception();
    }
  }
}

void StepScheduler::accept(Sequence& sequence, int64_t token) {
  sequence.runs_alone = false;
  if (sequence.finish != Finish::running) return;
  if (std::ranges::count(sequence.sampling.stop_ids, token) > 0) {
    sequence.finish = Finish::stop;
    return;
  }
  sequence.tokens.push_back(token);
  if (sequence.tokens.size() >= sequence.end) sequence.finish = Finish::length;
}

void StepScheduler::run_step(Lock& lock, const RunOptions& options) {
  choices_.assign(most_in_step, {});
  choose_step();
  is_stepping_ = true;
  lock.unlock();
  // A run that fails leaves the states as they were. The runner's own stop is no fault of theirs.
  std::exception_ptr stopped, failed;
  try {
    compute(options);
  } catch (const Cancelled&) {
    stopped = std::current_exception();
  } catch (const Timeout&) {
    stopped = std::current_exception();
  } catch (const std::exception&) {
    failed = std::current_exception();
  }
  lock.lock();
  is_stepping_ = false;
  stepped_.notify_all();
  for (size_t i = 0; i < step_.size(); ++i) {
    Sequence& sequence = *step_[i];
    sequence.is_in_step = false;
    if (failed && (step_.size() == 1 || unfed(sequence) == 0)) choices_[i] = failed;
    if (failed) sequence.runs_alone = true;
    if (const auto* token = std::get_if<int64_t>(&choices_[i])) accept(sequence, *token);
    if (const auto* error = std::get_if<std::exception_ptr>(&choices_[i])) {
      sequence.error = *error;
      sequence.finish = Finish::stop;
    }
    retire(sequence);
  }
  step_.clear();
  if (stopped) std::rethrow_exception(stopped);
}

}  // namespace plait::detail
