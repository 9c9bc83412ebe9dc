#include "passes/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/elements.hpp"

namespace plait::passes {
namespace {

Pattern binary(Binary::Kind kind, const Pattern& a, const Pattern& b) {
  Term term = op<Binary>(kind, {a, b}).term();
  term.commutes = kind == Binary::Kind::add || kind == Binary::Kind::mul;
  return Pattern(std::move(term));
}

/// Broadcasting with a [1, 1, 1] can add axes to the result, which a fused operator would not.
bool adds_axes(const Value* constant, const Node& reader) {
  const size_t rank = constant->fact.rank();
  return rank > 0 && std::none_of(reader.inputs.begin(), reader.inputs.end(), [&](const Value* other) {
           return other != nullptr && other != constant && other->fact.rank() >= rank;
         });
}

/// Whether a constant of 16 bits is as near to `exact` as its type can come.
bool is_rounding_of(const Fact& fact, double exact) {
  if (fact.constant.size() != 1) return false;
  uint16_t bits = 0;
  const TensorView nearest{fact.type, {}, &bits};
  write(nearest, 0, exact);
  return read<double>(view_of(fact.constant)) == read<double>(nearest);
}

}  // namespace

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}
Pattern::Pattern(double value) : Pattern(Term{.kind = Term::Kind::scalar, .value = value}) {}

Pattern any() { return Pattern(Term{}); }
Pattern constant() { return Pattern(Term{.kind = Term::Kind::constant}); }
Pattern scalar() { return Pattern(Term{.kind = Term::Kind::scalar}); }

Pattern either(std::vector<Pattern> alternatives) {
  return Pattern(Term{.kind = Term::Kind::either, .parts = std::move(alternatives)});
}

Pattern operation(std::function<bool(const Op&)> accepts, std::vector<Pattern> inputs) {
  return Pattern(
      Term{.kind = Term::Kind::operation, .accepts = std::move(accepts), .parts = std::move(inputs)});
}

Pattern operator+(const Pattern& a, const Pattern& b) { return binary(Binary::Kind::add, a, b); }
Pattern operator-(const Pattern& a, const Pattern& b) { return binary(Binary::Kind::sub, a, b); }
Pattern operator*(const Pattern& a, const Pattern& b) { return binary(Binary::Kind::mul, a, b); }
Pattern operator/(const Pattern& a, const Pattern& b) { return binary(Binary::Kind::div, a, b); }
Pattern pow(const Pattern& base, const Pattern& exponent) {
  return binary(Binary::Kind::pow, base, exponent);
}

Pattern scaled(const Pattern& x, double factor) { return either({x * factor, x / (1 / factor)}); }

Pattern scaled_product(const Pattern& a, const Pattern& b, double factor) {
  return either({scaled(a * b, factor), scaled(a, factor) * b, a * scaled(b, factor)});
}

// Source code often gives a constant to six or seven digits.
bool is_close(float found, double exact) { return std::abs(found - exact) <= 1e-6 * std::abs(exact); }

Value* Match::operator[](const Pattern& pattern) const {
  for (const auto& [term, value] : bindings_) {
    if (term == &pattern.term()) return value;
  }
  return nullptr;
}

float Match::scalar(const Pattern& pattern, float absent) const {
  const Value* const value = (*this)[pattern];
  return value != nullptr ? value->fact.known_float().value_or(absent) : absent;
}

std::vector<Node*> Match::nodes() const {
  std::vector<Node*> nodes;
  for (const auto& [term, value] : bindings_) {
    if (term->kind == Term::Kind::operation &&
        std::find(nodes.begin(), nodes.end(), value->producer) == nodes.end()) {
      nodes.push_back(value->producer);
    }
  }
  return nodes;
}

// What is left to match travels along as `accept`, so that a late failure can undo an early choice. The
// recursion is as deep as the pattern is large, whatever the graph.
bool Match::search(const Pattern& pattern, Value* value, FunctionRef<bool()> accept) {
  if (const Value* bound = (*this)[pattern]) return bound == value && accept();
  bindings_.emplace_back(&pattern.term(), value);
  const bool accepted = search_term(pattern.term(), value, accept);
  bindings_.pop_back();
  return accepted;
}

bool Match::search_term(const Term& term, Value* value, FunctionRef<bool()> accept) {
  switch (term.kind) {
    case Term::Kind::any:
      return accept();
    case Term::Kind::constant:
      return value->is_constant() && accept();
    case Term::Kind::scalar:
      return search_scalar(term, *value, accept);
    case Term::Kind::either:
      return std::any_of(term.parts.begin(), term.parts.end(),
                         [&](const Pattern& part) { return search(part, value, accept); });
    case Term::Kind::operation:
      break;
  }
  const Node* const node = value->producer;
  if (node == nullptr || node->outputs.size() != 1) return false;
  if (term.accepts(*node->op) && (search_inputs(term, *node, 0, false, accept) ||
                                  (term.commutes && search_inputs(term, *node, 0, true, accept))))
    return true;
  return allowed_flaws_ > 0 && search_behind(term, *node, accept);
}

bool Match::search_scalar(const Term& term, const Value& value, FunctionRef<bool()> accept) {
  if (term.value && is_half(value.fact.type)) return is_rounding_of(value.fact, *term.value) && accept();
  const auto found = value.fact.known_float();
  if (!found) return false;
  if (!term.value || is_close(*found, *term.value)) return accept();
  // A constant that someone wrote to two or three digits.
  return std::abs(*found - *term.value) <= 0.02 * std::abs(*term.value) &&
         with_flaw({.found = *found, .expected = *term.value}, accept);
}

bool Match::search_behind(const Term& term, const Node& stray, FunctionRef<bool()> accept) {
  // Behind a node of the root's own kind lies that node's near miss, which has had its turn.
  const Node& root = *bindings_.front().second->producer;
  constexpr size_t most_inputs = 3;
  if (stray.op->name() == root.op->name() || stray.inputs.size() > most_inputs) return false;
  return with_flaw({&stray}, [&] {
    return std::ranges::any_of(
        stray.inputs, [&](Value* input) { return input != nullptr && search_term(term, input, accept); });
  });
}

bool Match::with_flaw(Flaw flaw, FunctionRef<bool()> proceed) {
  if (flaws_.size() == allowed_flaws_) return false;
  flaws_.push_back(flaw);
  const bool accepted = proceed();
  flaws_.pop_back();
  return accepted;
}

std::optional<std::string> Match::search_nearly(const Pattern& pattern, Value* value, size_t most_flaws) {
  std::optional<std::string> text;
  const auto describe = [&] {
    for (auto flaw = flaws_.rbegin(); flaw != flaws_.rend(); ++flaw) {
      text = (text ? *text + "; " : "") +
             (flaw->stray != nullptr ? fmt::format("{} is not part of the formula", flaw->stray->label())
                                     : fmt::format("a constant is {:.7g} where the formula has {:.7g}",
                                                   flaw->found, flaw->expected));
    }
    return true;
  };
  // The explanation with the fewest flaws is the likeliest.
  for (allowed_flaws_ = 1; allowed_flaws_ <= most_flaws && !search(pattern, value, describe);)
    ++allowed_flaws_;
  allowed_flaws_ = 0;
  return text;
}

bool Match::search_inputs(const Term& term, const Node& node, size_t index, bool swapped,
                          FunctionRef<bool()> accept) {
  if (index == term.parts.size()) return accept();
  const Pattern& part = term.parts[index];
  Value* const input = node.input(swapped ? 1 - index : index);
  if (input == nullptr || (part.term().kind == Term::Kind::scalar && adds_axes(input, node))) return false;
  return search(part, input, [&] { return search_inputs(term, node, index + 1, swapped, accept); });
}

}  // namespace plait::passes
