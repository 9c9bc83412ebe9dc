// The public handles. They hold what a forked child needs to go on without its parent's scheduler.
#include <random>

#include "base/error.hpp"
#include "base/owned_by_process.hpp"
#include "generate/scheduler.hpp"

namespace plait {
namespace detail {

class GeneratorCore {
 public:
  GeneratorCore(Model model, int64_t context) : context(context), model_(std::move(model)) { scheduler(); }

  std::shared_ptr<StepScheduler> scheduler() {
    return scheduler_.get_or([&] { return std::make_shared<StepScheduler>(model_, context); });
  }

  /// For a sequence that was begun in this process, which therefore has its scheduler.
  void close(Sequence& sequence) { scheduler_.get()->close(sequence); }

  const int64_t context;

 private:
  Model model_;
  OwnedByProcess<StepScheduler> scheduler_;
};

class GenerationCore {
 public:
  GenerationCore(std::shared_ptr<GeneratorCore> generator, std::span<const int64_t> prompt, Sampling sampling)
      : generator_(std::move(generator)),
        sampling_(std::move(sampling)),
        tokens_(prompt.begin(), prompt.end()) {
    const int64_t room = generator_->context - std::ssize(prompt);
    end_ = prompt.size() + std::min(sampling_.max_tokens.value_or(room), room);
    std::random_device system;
    if (!sampling_.seed) sampling_.seed = uint64_t{system()} << 32 | system();
  }

  std::optional<int64_t> next(const RunOptions& options) {
    if (finish != Finish::running) return std::nullopt;
    const auto scheduler = generator_->scheduler();
    const auto sequence = sequence_.get_or([&] {
      const std::lock_guard lock(mutex_);
      auto made = std::make_shared<Sequence>(sampling_, tokens_, end_);
      if (tokens_.size() >= end_) made->finish = Finish::length;
      return made;
    });
    // Another thread may have closed it before there was a sequence to end.
    if (finish != Finish::running) close();
    const auto result = scheduler->next(sequence, options);
    if (const auto* token = std::get_if<int64_t>(&result)) {
      const std::lock_guard lock(mutex_);
      tokens_.push_back(*token);
      return *token;
    }
    end_with(std::get<Finish>(result));
    return std::nullopt;
  }

  void close() {
    end_with(Finish::stop);
    if (const auto sequence = sequence_.get()) generator_->close(*sequence);
  }

  int64_t reused() const {
    const auto sequence = sequence_.get();
    return sequence ? sequence->reused.load() : 0;
  }

  std::atomic<Finish> finish = Finish::running;

 private:
  void end_with(Finish reason) {
    Finish running = Finish::running;
    finish.compare_exchange_strong(running, reason);
  }

  std::shared_ptr<GeneratorCore> generator_;
  Sampling sampling_;
  size_t end_;
  OwnedByProcess<Sequence> sequence_;
  LeafMutex mutex_;              // guards what follows
  std::vector<int64_t> tokens_;  // the prompt, and all that were returned
};

}  // namespace detail

Generation::Generation(std::unique_ptr<detail::GenerationCore> core) : core_(std::move(core)) {}
Generation::Generation(Generation&& other) noexcept = default;

Generation& Generation::operator=(Generation&& other) noexcept {
  const Generation ended(std::exchange(core_, std::move(other.core_)));
  return *this;
}

Generation::~Generation() {
  if (core_ != nullptr) core_->close();
}

detail::GenerationCore& Generation::core() const {
  require<InputError>(core_ != nullptr, "the generation has been moved from");
  return *core_;
}

std::optional<int64_t> Generation::next(const RunOptions& options) { return core().next(options); }
Finish Generation::finish() const { return core().finish; }
int64_t Generation::reused() const { return core().reused(); }
void Generation::close() { core().close(); }

Generator::Generator(const Model& model, int64_t context) {
  require<InputError>(context > 1 && context <= INT32_MAX,
                      "the context is {} tokens; it must be from 2 to {}", context, INT32_MAX);
  core_ = std::make_shared<detail::GeneratorCore>(model, context);
}

Generation Generator::start(std::span<const int64_t> prompt, const Sampling& sampling) const {
  detail::require_valid(sampling);
  require<InputError>(!prompt.empty(), "the prompt has no tokens");
  // A look-up would count a negative one from the end of its table.
  for (const int64_t id : prompt)
    require<InputError>(id >= 0, "the prompt holds the id {}; ids begin at 0", id);
  require<LimitError>(
      std::ssize(prompt) < core_->context,
      "the prompt has {} tokens, which leaves no room for an answer in a context of {}; shorten it",
      prompt.size(), core_->context);
  return Generation(std::make_unique<detail::GenerationCore>(core_, prompt, sampling));
}

}  // namespace plait
