#include "ops/ml/forest.hpp"

#include <algorithm>
#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

/// A branch that lies on a cycle, if any does. The path is explicit, since a tree may be deeper than the
/// stack.
std::optional<size_t> find_cycle(const std::vector<Trees::Branch>& branches) {
  enum Progress : uint8_t { unseen, in_yes, in_no, finished };
  std::vector<uint8_t> progress(branches.size(), unseen);
  std::vector<size_t> path;
  for (size_t start = 0; start < branches.size(); ++start) {
    if (progress[start] == unseen) path.push_back(start);
    while (!path.empty()) {
      const size_t at = path.back();
      if (++progress[at] == finished) {
        path.pop_back();
        continue;
      }
      const Trees::Child child = progress[at] == in_yes ? branches[at].yes : branches[at].no;
      if (child < 0 || progress[child] == finished) continue;
      if (progress[child] != unseen) return child;
      path.push_back(child);
    }
  }
  return std::nullopt;
}

}  // namespace

bool Trees::passes(const Branch& branch, double value) const {
  if (branch.passes_nan && std::isnan(value)) return true;
  // clang-format off
  switch (branch.test) {
    case Test::at_most: return value <= branch.threshold;
    case Test::less: return value < branch.threshold;
    case Test::at_least: return value >= branch.threshold;
    case Test::greater: return value > branch.threshold;
    case Test::equal: return value == branch.threshold;
    case Test::not_equal: return value != branch.threshold;
    default: return std::ranges::count(members_of(branch), value) > 0;
  }
  // clang-format on
}

Forest::Forest(Trees trees, Aggregate aggregate, FunctionRef<std::string(size_t)> describe)
    : trees_(std::move(trees)), aggregate_(aggregate) {
  const auto require_child = [&](Trees::Child child) {
    const size_t index = child < 0 ? ~child : child,
                 count = child < 0 ? trees_.leaves.size() : trees_.branches.size();
    require(index < count, "{} {} is out of range: there are {}", child < 0 ? "leaf" : "node", index, count);
  };
  std::ranges::for_each(trees_.roots, require_child);
  for (const Trees::Branch& branch : trees_.branches) {
    require_child(branch.yes);
    require_child(branch.no);
    features_ = std::max(features_, int64_t{branch.feature} + 1);
  }
  for (const Trees::Vote& vote : trees_.votes)
    require(vote.target < trees_.targets, "target {} is out of range: there are {}", vote.target,
            trees_.targets);
  if (const auto branch = find_cycle(trees_.branches))
    fail("a tree has a cycle through {}", describe(*branch));
}

std::string_view Forest::name() const { return "Forest"; }

void Forest::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, {"float32 or float64", {DataType::float32, DataType::float64}});
}

void Forest::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank(x, 2, "the input");
  require(!x.shape[1].is_constant() || x.shape[1].value() >= features_,
          "feature {} is out of range for an input of shape {}", features_ - 1, x.shape);
  node.output().set_shape({x.shape[0], trees_.targets});
}

template <class T>
void Forest::score_row(const T* features, T* scores) const {
  const bool sums = aggregate_ == Aggregate::sum;
  std::fill_n(scores, trees_.targets, sums ? 0 : NAN);
  for (Trees::Child at : trees_.roots) {
    while (at >= 0) {
      const Trees::Branch& branch = trees_.branches[at];
      checkpoint(1 + std::ssize(trees_.members_of(branch)));
      at = trees_.passes(branch, features[branch.feature]) ? branch.yes : branch.no;
    }
    checkpoint(1 + std::ssize(trees_.votes_of(at)));
    for (const Trees::Vote& vote : trees_.votes_of(at)) {
      T& score = scores[vote.target];
      const auto weight = static_cast<T>(vote.weight);
      score = sums                           ? score + weight
              : aggregate_ == Aggregate::min ? std::fmin(score, weight)
                                             : std::fmax(score, weight);
    }
  }
  if (!sums)
    std::replace_if(
        scores, scores + trees_.targets, [](T score) { return std::isnan(score); }, 0);
}

void Forest::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    checkpoint(trees_.targets);
    if (x.type == DataType::float32) {
      score_row(x.as<float>() + row * x.shape[1], y.as<float>() + row * trees_.targets);
    } else {
      score_row(x.as<double>() + row * x.shape[1], y.as<double>() + row * trees_.targets);
    }
  }
}

}  // namespace plait
