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
    case Term::Kind::scalar: {
      if (term.value && is_half(value->fact.type))
        return is_rounding_of(value->fact, *term.value) && accept();
      const auto found = value->fact.known_float();
      return found && (!term.value || is_close(*found, *term.value)) && accept();
    }
    case Term::Kind::either:
      return std::any_of(term.parts.begin(), term.parts.end(),
                         [&](const Pattern& part) { return search(part, value, accept); });
    case Term::Kind::operation:
      break;
  }
  const Node* const node = value->producer;
  if (node == nullptr || node->outputs.size() != 1 || !term.accepts(*node->op)) return false;
  return search_inputs(term, *node, 0, false, accept) ||
         (term.commutes && search_inputs(term, *node, 0, true, accept));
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
