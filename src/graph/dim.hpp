// A symbolic size: an integer times a product of symbols, such as 12 * batch. A concrete size is the case
// with no symbols, so one shape rule serves both loading and specialising. What the form cannot express is
// unknown.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/error.hpp"

namespace plait {

class Dim {
 public:
  /// Symbols stand for sizes, so they are never negative. They are numbered from 1 to this.
  static constexpr uint32_t max_symbol = 0xFFFE;

  constexpr Dim(int64_t value = 0) : factor_(value) {}
  static constexpr Dim unknown() { return {1, unknown_mark}; }
  /// Unknown, once the symbols have run out.
  static constexpr Dim symbol(uint32_t number) {
    return number <= max_symbol ? Dim(1, static_cast<uint16_t>(number)) : unknown();
  }

  bool is_constant() const { return symbols_[0] == 0; }
  bool is_unknown() const { return symbols_[0] == unknown_mark; }
  /// True if it is this very constant.
  bool is(int64_t value) const { return is_constant() && factor_ == value; }
  /// The value of a constant; of a product, its factor.
  int64_t value() const { return factor_; }

  /// True if the two are equal whatever the symbols stand for. Unknown equals nothing, not even itself.
  friend bool operator==(Dim a, Dim b) {
    return a.factor_ == b.factor_ && a.symbols_ == b.symbols_ && !a.is_unknown();
  }

  /// These throw LimitError on overflow.
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  /// The quotient if `b` divides `a` whatever the symbols stand for, or else unknown.
  friend Dim exact_div(Dim a, Dim b);

  /// Such as "384", "12*s1" or "?".
  friend std::string to_string(Dim dim);

 private:
  static constexpr uint16_t unknown_mark = 0xFFFF;
  constexpr Dim(int64_t factor, uint16_t symbol) : factor_(factor), symbols_{symbol} {}

  int64_t factor_;
  std::array<uint16_t, 4> symbols_{};  // descending; 0 is none
};

/// False only if both are constants that differ: what a shape rule may `require`.
inline bool may_equal(Dim a, Dim b) { return !a.is_constant() || !b.is_constant() || a.value() == b.value(); }

/// Of two sizes that have to be equal, the one that says more.
inline Dim merge(Dim a, Dim b) { return a.is_unknown() || b.is_constant() ? b : a; }

}  // namespace plait

template <>
struct fmt::formatter<plait::Dim> : plait::FormatByToString {};
