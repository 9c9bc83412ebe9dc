// Generating tokens with a language model.
#pragma once

#include <plait/model.hpp>

namespace plait {

/// How each token is chosen. The filters apply in the order of their fields.
struct Sampling {
  /// The most tokens to generate; by default, until the context is full.
  std::optional<int64_t> max_tokens;
  /// Divides the positive logits of the tokens that have occurred, and multiplies their negative ones.
  double repetition_penalty = 1;
  /// 0 takes the likeliest token.
  double temperature = 0;
  /// Keeps so many of the likeliest; 0 keeps all.
  int64_t top_k = 0;
  /// Keeps the fewest of the likeliest that have this much probability together.
  double top_p = 1;
  /// Keeps those that have at least this share of the likeliest one's probability.
  double min_p = 0;
  /// The same seed gives the same tokens. Without one, the system seeds each generation.
  std::optional<uint64_t> seed;
  /// Each ends the generation, and is not returned.
  std::vector<int64_t> stop_ids;
};

enum class Finish { running, stop, length };

namespace detail {
class GeneratorCore;
class GenerationCore;
}  // namespace detail

/// One stream of tokens. Destroying it ends it.
class PLAIT_API Generation {
 public:
  Generation(Generation&& other) noexcept;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  /// The next token, or none at the end. The work is done on the threads that call this. Of the options it
  /// takes `timeout`, `cancel` and `interrupted`; after such a stop, it may be called again.
  std::optional<int64_t> next(const RunOptions& options = {});
  Finish finish() const;
  /// How many of the prompt's tokens came from a cache that an earlier generation left.
  int64_t reused() const;
  /// Ends it early, as if by a stop token.
  void close();

 private:
  friend class Generator;
  explicit Generation(std::unique_ptr<detail::GenerationCore> core);
  detail::GenerationCore& core() const;

  std::unique_ptr<detail::GenerationCore> core_;
};

/// A reference-counted handle that serves any number of threads. Generations that run at the same time share
/// their decoding steps, and each gets the tokens that it would get alone.
class PLAIT_API Generator {
 public:
  /// The model takes `input_ids`, gives `logits`, and has a cache that a State can carry. Load it with
  /// `last_token_only`. `context` is the most tokens that a prompt and its answer may have together.
  Generator(const Model& model, int64_t context);

  /// Throws LimitError if the prompt leaves no room in the context.
  Generation start(std::span<const int64_t> prompt, const Sampling& sampling = {}) const;

 private:
  std::shared_ptr<detail::GeneratorCore> core_;
};

}  // namespace plait
