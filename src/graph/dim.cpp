#include "graph/dim.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/checked.hpp"

namespace plait {

Dim operator+(Dim a, Dim b) {
  if (a.is(0)) return b;
  if (b.is(0)) return a;
  if (a.is_unknown() || a.symbols_ != b.symbols_) return Dim::unknown();
  a.factor_ = checked_add(a.factor_, b.factor_);
  return a.factor_ == 0 ? Dim(0) : a;
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is(0) || b.is(0)) return 0;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  a.factor_ = checked_multiply(a.factor_, b.factor_);
  if (b.is_constant()) return a;
  std::array<uint16_t, 8> all{};
  std::merge(a.symbols_.begin(), a.symbols_.end(), b.symbols_.begin(), b.symbols_.end(), all.begin(),
             std::greater<>());
  if (all[a.symbols_.size()] != 0) return Dim::unknown();
  std::copy_n(all.begin(), a.symbols_.size(), a.symbols_.begin());
  return a;
}

Dim exact_div(Dim a, Dim b) {
  if (a.is_unknown() || b.is_unknown() || b.factor_ == 0) return Dim::unknown();
  if (a.factor_ == std::numeric_limits<int64_t>::min() && b.factor_ == -1) return Dim::unknown();
  if (a.factor_ % b.factor_ != 0) return Dim::unknown();
  a.factor_ /= b.factor_;
  for (const uint16_t symbol : b.symbols_) {
    if (symbol == 0) break;
    auto* const found = std::find(a.symbols_.begin(), a.symbols_.end(), symbol);
    if (found == a.symbols_.end()) return Dim::unknown();
    *std::copy(found + 1, a.symbols_.end(), found) = 0;
  }
  return a;
}

std::string to_string(Dim dim) {
  if (dim.is_unknown()) return "?";
  std::string text = dim.factor_ == 1 && !dim.is_constant() ? "" : std::to_string(dim.factor_);
  for (const uint16_t symbol : dim.symbols_) {
    if (symbol != 0) text += (text.empty() ? "s" : "*s") + std::to_string(symbol);
  }
  return text;
}

}  // namespace plait
