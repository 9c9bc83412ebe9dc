// The counting of TfIdfVectorizer, on tokens that a lookup has turned into numbers.
#pragma once

#include <unordered_map>

#include "graph/op.hpp"

namespace plait {

/// Input: int64 of shape [tokens] or [rows, tokens]. Output: float32, with `width` in place of the tokens.
class CountNgrams final : public Op {
 public:
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis + 1 < question.output.rank() ? AxisUse::aligned(0) : AxisUse();
  }

  /// Each occurrence adds `weight` to that column, or sets it unless `counts`. Throws Invalid if the n-gram
  /// is known already.
  void add(std::span<const int64_t> tokens, int64_t column, float weight);

  int64_t width = 0, shortest = 1, longest = 1, most_skipped = 0;
  bool counts = true;

 private:
  /// A node of the trie: the n-gram that leads to it from the root.
  struct Prefix {
    int64_t column = -1;
    float weight = 0;
    bool goes_on = false;
  };

  static uint64_t edge(size_t prefix, int64_t token) { return prefix << 32 ^ static_cast<uint64_t>(token); }
  void count_from(std::span<const int64_t> tokens, size_t start, size_t stride, float* out) const;

  std::vector<Prefix> prefixes_{{}};
  std::vector<uint32_t> firsts_;                  // the root's children by token, where 0 is none
  std::unordered_map<uint64_t, uint32_t> edges_;  // the others
};

}  // namespace plait
