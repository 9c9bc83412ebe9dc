#include "generate/prefix_caches.hpp"

#include <algorithm>
#include <plait/error.hpp>

namespace plait::detail {
namespace {

constexpr size_t most_entries = 4;

}  // namespace

void PrefixCaches::keep(State state, std::span<const int64_t> tokens) {
  tokens = tokens.first(state.length());
  entries_.push_back({std::move(state), {tokens.begin(), tokens.end()}});
  if (entries_.size() > most_entries) entries_.pop_front();
}

std::optional<State> PrefixCaches::take(std::span<const int64_t> prompt) {
  if (entries_.empty()) return std::nullopt;
  const auto common = [&](const Entry& entry) {
    return std::ranges::mismatch(entry.tokens, prompt.first(prompt.size() - 1)).in1 - entry.tokens.begin();
  };
  auto best = std::ranges::max_element(entries_, {}, common);
  int64_t held = std::ssize(prompt);
  for (const Entry& entry : entries_) held += std::ssize(entry.tokens);
  // Mostly it is another conversation, which may go on. It stays, as long as all together take little memory.
  const int64_t length = common(*best);
  const bool stays =
      2 * length < std::ssize(best->tokens) && entries_.size() < most_entries && 2 * held <= context_;
  if (stays && length == 0) return std::nullopt;
  State state = stays ? best->state.clone() : std::move(best->state);
  if (!stays) entries_.erase(best);
  try {
    state.rewind(length);
  } catch (const InputError&) {
    // The model has a recurrent memory too.
    state.rewind(0);
  }
  return state;
}

}  // namespace plait::detail
