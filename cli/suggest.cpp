#include "suggest.hpp"

#include <algorithm>

namespace plait::cli {
namespace {

/// The fewest letters to add, drop, change or swap with a neighbour.
size_t edits_between(const std::string& first, const std::string& second) {
  std::vector<std::vector<size_t>> edits(first.size() + 1, std::vector<size_t>(second.size() + 1));
  for (size_t i = 0; i <= first.size(); ++i) {
    for (size_t j = 0; j <= second.size(); ++j) {
      size_t& fewest = edits[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      fewest = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                         edits[i - 1][j - 1] + (first[i - 1] == second[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && first[i - 1] == second[j - 2] && first[i - 2] == second[j - 1])
        fewest = std::min(fewest, edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

}  // namespace

std::string suggestion(const std::string& typed, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& word) {
    const bool is_stem =
        typed.size() >= 5 && word.size() >= 5 && (word.starts_with(typed) || typed.starts_with(word));
    return std::min<size_t>(edits_between(typed, word), is_stem ? 2 : SIZE_MAX);
  };
  const auto best = std::ranges::min_element(known, {}, distance);
  return best != known.end() && distance(*best) <= 2 ? "; did you mean " + *best + "?" : "";
}

}  // namespace plait::cli
