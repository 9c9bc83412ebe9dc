// One run of a language model: from new tokens to the logits of each sequence's last.
#pragma once

#include <plait/generate.hpp>

namespace plait::detail {

/// It serves one thread at a time, and keeps the room of one run for the next.
class Decoder {
 public:
  /// Throws InputError unless the model is one that a Generator takes.
  Decoder(Model model, int64_t context);

  State new_state() const { return empty_.clone(); }
  bool shares_steps() const { return empty_.can_share_runs(); }
  /// `tokens` has the same number for each state.
  void run(std::span<State* const> states, std::span<const int64_t> tokens, RunOptions options);
  /// Of the latest run.
  std::span<float> logits(int64_t sequence);

 private:
  Model model_;
  State empty_;
  std::vector<Input> inputs_;  // the tokens come first
  Tensor logits_;
  std::vector<float> widened_;
};

}  // namespace plait::detail
