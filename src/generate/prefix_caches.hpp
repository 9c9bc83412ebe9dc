// The caches that finished generations leave, for later prompts that begin with the same tokens.
#pragma once

#include <list>
#include <plait/model.hpp>

namespace plait::detail {

class PrefixCaches {
 public:
  explicit PrefixCaches(int64_t context) : context_(context) {}

  /// `tokens` begin with those that the state has seen.
  void keep(State state, std::span<const int64_t> tokens);
  /// A state that has seen as much of the prompt as any, but not its last token. None if a new one is to be
  /// made.
  std::optional<State> take(std::span<const int64_t> prompt);

 private:
  struct Entry {
    State state;
    std::vector<int64_t> tokens;
  };

  int64_t context_;
  std::list<Entry> entries_;  // from the oldest
};

}  // namespace plait::detail
