#include <map>

#include "unit/ops/rules/properties.hpp"

namespace plait::testing {
namespace {

constexpr int abstractions = 24, assignments = 8;

/// Turns the numbers of one node into multiples of symbols, and gives those values.
class Symbols {
 public:
  explicit Symbols(Random& random) : random_(random) {}

  /// Equal numbers mostly get equal sizes, so that the node stays valid.
  Dim abstract(int64_t number) {
    if (number < 0 || number > 4096) return number;
    const auto found = sizes_.find(number);
    if (found != sizes_.end() && !one_in(8)) return found->second;
    if (one_in(number == 1 ? 1 + (random_() % 2) : 3)) return sizes_[number] = number;
    const int64_t factor = 1 + random_() % 4;
    originals_.push_back(number / factor);
    return sizes_[number] = Dim::symbol(originals_.size()) * factor;
  }

  void assign_at_random() {
    values_ = originals_;
    for (int64_t& value : values_) value = one_in(2) ? random_() % 7 : value;
  }

  /// The size must not be unknown.
  int64_t value_of(Dim size) const {
    for (size_t i = 0; i < values_.size(); ++i) {
      const Dim symbol = Dim::symbol(i + 1);
      while (!size.is_constant() && !exact_div(size, symbol).is_unknown())
        size = exact_div(size, symbol) * values_[i];
    }
    return size.value();
  }

  bool one_in(uint64_t count) { return random_() % count == 0; }

 private:
  Random& random_;
  std::map<int64_t, Dim> sizes_;
  std::vector<int64_t> originals_, values_;
};

Fact abstract(const Fact& fact, InputUse use, Symbols& symbols) {
  if (fact.type == DataType::undefined) return fact;
  Fact result{.type = fact.type, .ranked = true, .shape = fact.shape};
  if (is_index(fact.type) && fact.is_small() && (use == InputUse::decides_shape || symbols.one_in(2))) {
    if (symbols.one_in(2)) return fact;
    const std::vector<int64_t> elements = fact.known_integers().value();
    for (const int64_t element : elements) result.tracked.push_back(symbols.abstract(element));
    return result;
  }
  if (use == InputUse::decides_shape) return fact;
  for (Dim& size : result.shape) size = symbols.abstract(size.value());
  return result;
}

Fact concrete(Fact fact, const Symbols& symbols) {
  for (Dim& size : fact.shape) size = symbols.value_of(size);
  for (Dim& element : fact.tracked) element = symbols.value_of(element);
  fact.constant = known_elements(fact);
  return fact;
}

/// None if the rule refuses.
std::optional<std::vector<Fact>> infer(const Node& node, const std::vector<Fact>& inputs) {
  std::vector<Fact> outputs(node.outputs.size());
  try {
    apply_rules(*node.op, {pointers_to(inputs), outputs});
  } catch (const Error&) {
    return std::nullopt;
  }
  return outputs;
}

std::string describe(const std::vector<Fact>& facts) {
  std::string text;
  for (const Fact& fact : facts) {
    text += " " + to_string(fact);
    for (const Dim element : fact.is_small() ? fact.integers().value_or(fact.tracked) : fact.tracked)
      text += " " + to_string(element);
    text += ";";
  }
  return text;
}

bool stands_for(std::span<const Dim> symbolic, std::span<const Dim> actual, const Symbols& symbols) {
  return std::ranges::equal(symbolic, actual, [&](Dim claim, Dim size) {
    return claim.is_unknown() || !size.is_constant() || size.is(symbols.value_of(claim));
  });
}

bool stands_for(const Fact& symbolic, const Fact& actual, const Symbols& symbols) {
  if (!symbolic.ranked) return true;
  return actual.ranked && stands_for(symbolic.shape, actual.shape, symbols) &&
         (symbolic.tracked.empty() || actual.tracked.empty() ||
          stands_for(symbolic.tracked, actual.tracked, symbols));
}

}  // namespace

int check_symbolic_shapes(const Node& node, Random& random) {
  int compared = 0;
  for (int round = 0; round < abstractions; ++round) {
    Symbols symbols(random);
    std::vector<Fact> inputs = input_facts(node);
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = abstract(inputs[i], node.op->input_use(i), symbols);
    const auto claimed = infer(node, inputs);
    for (int attempt = 0; attempt < assignments; ++attempt) {
      symbols.assign_at_random();
      std::vector<Fact> sized = inputs;
      for (Fact& input : sized) input = concrete(input, symbols);
      const auto actual = infer(node, sized);
      // Control flow leaves a result unranked where its body would refuse.
      const auto is_open = [](const Fact& fact) { return fact.is_tensor() && !fact.ranked; };
      if (!actual || (node.op->is_dynamic() && std::ranges::any_of(*actual, is_open))) continue;
      ++compared;
      const auto agrees = [&](const Fact& claim, const Fact& fact) {
        return stands_for(claim, fact, symbols);
      };
      if (claimed && std::ranges::equal(*claimed, *actual, agrees)) continue;
      fail<Error>("for{} the rule {}, but for{} it gives{}", describe(inputs),
                  claimed ? "gives" + describe(*claimed) : "refuses", describe(sized), describe(*actual));
    }
  }
  return compared;
}

}  // namespace plait::testing
