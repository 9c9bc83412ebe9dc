// Patterns over the graph, written as formulas: `x * sigmoid(x)` matches a Mul of some value and its Sigmoid,
// in either order. A pattern that appears twice in a formula must match the same value both times.
#pragma once

#include <functional>
#include <memory>

#include "base/function_ref.hpp"
#include "graph/graph.hpp"
#include "ops/math/unary.hpp"

namespace plait::passes {

struct Term;

class Pattern {
 public:
  /// A scalar with this value, to within the rounding of a printed constant.
  Pattern(double value);
  explicit Pattern(Term term);

  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

struct Term {
  enum class Kind { any, constant, scalar, operation, either };

  Kind kind = Kind::any;
  std::optional<double> value;             ///< of a scalar
  std::function<bool(const Op&)> accepts;  ///< of an operation
  std::vector<Pattern> parts;              ///< an operation's first inputs, or the alternatives
  bool commutes = false;
};

/// What each part of a pattern stood for.
class Match {
 public:
  /// Null for a part of an alternative that was not taken.
  Value* operator[](const Pattern& pattern) const;
  /// The value of a scalar, or `absent` if it is in an alternative that was not taken.
  float scalar(const Pattern& pattern, float absent = 1) const;
  /// The nodes that the operations matched, each once, the root first.
  std::vector<Node*> nodes() const;

  /// Offers `accept` each way in which `pattern` matches `value`, until it returns true.
  bool search(const Pattern& pattern, Value* value, FunctionRef<bool()> accept);
  /// If the pattern matches `value` but for at most so many stray nodes and inexact constants: a sentence
  /// that names them.
  std::optional<std::string> search_nearly(const Pattern& pattern, Value* value, size_t most_flaws);

 private:
  /// A node that the pattern lacks, or a constant that is near the pattern's.
  struct Flaw {
    const Node* stray = nullptr;
    double found = 0, expected = 0;
  };

  bool with_flaw(Flaw flaw, FunctionRef<bool()> proceed);
  bool search_scalar(const Term& term, const Value& value, FunctionRef<bool()> accept);
  bool search_behind(const Term& term, const Node& stray, FunctionRef<bool()> accept);
  bool search_term(const Term& term, Value* value, FunctionRef<bool()> accept);
  bool search_inputs(const Term& term, const Node& node, size_t index, bool swapped,
                     FunctionRef<bool()> accept);

  std::vector<std::pair<const Term*, Value*>> bindings_;
  std::vector<Flaw> flaws_;
  size_t allowed_flaws_ = 0;
};

Pattern any();
Pattern constant();
/// A float32 constant of one element, whose rank does not widen what it is broadcast with.
Pattern scalar();
/// The first that leads to a rewrite is taken.
Pattern either(std::vector<Pattern> alternatives);

/// The only output of an operator that passes the test. Inputs beyond those given may be anything.
Pattern operation(std::function<bool(const Op&)> accepts, std::vector<Pattern> inputs);

template <class T>
Pattern op(std::vector<Pattern> inputs = {}) {
  return operation([](const Op& found) { return found.as<T>() != nullptr; }, std::move(inputs));
}

template <class T>
Pattern op(typename T::Kind kind, std::vector<Pattern> inputs = {}) {
  return operation(
      [kind](const Op& found) {
        const T* const typed = found.as<T>();
        return typed != nullptr && typed->kind == kind;
      },
      std::move(inputs));
}

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);
Pattern pow(const Pattern& base, const Pattern& exponent);

inline Pattern erf(const Pattern& x) { return op<Unary>(Unary::Kind::erf, {x}); }
inline Pattern sigmoid(const Pattern& x) { return op<Unary>(Unary::Kind::sigmoid, {x}); }
inline Pattern sqrt(const Pattern& x) { return op<Unary>(Unary::Kind::sqrt, {x}); }
inline Pattern tanh(const Pattern& x) { return op<Unary>(Unary::Kind::tanh, {x}); }

/// x * factor, or x / (1 / factor).
Pattern scaled(const Pattern& x, double factor);
/// a * b * factor, however it is grouped.
Pattern scaled_product(const Pattern& a, const Pattern& b, double factor);

/// Whether a constant in a file stands for `exact`.
bool is_close(float found, double exact);

}  // namespace plait::passes
