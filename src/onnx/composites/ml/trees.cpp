// TreeEnsemble, and its older Classifier and Regressor, whose parallel lists become one Forest.
#include <cmath>
#include <unordered_map>

#include "graph/constants.hpp"
#include "onnx/composites/composites.hpp"
#include "onnx/composites/ml/scores.hpp"
#include "ops/ml/forest.hpp"
#include "ops/support/elements.hpp"

namespace plait::onnx {
namespace {

using Indices = std::vector<int32_t>;
using Doubles = std::vector<double>;

/// Takes lists that must all have the length of the first.
class ParallelLists {
 public:
  explicit ParallelLists(Attributes& attributes) : attributes_(attributes) {}

  Indices indices(const std::string& name, bool is_optional = false) {
    const auto given = attributes_.take_or<std::vector<int64_t>>(name, {});
    if (is_optional && given.empty()) return Indices(length_.value_or(0));
    for (const int64_t index : given)
      require(index >= 0 && index < INT32_MAX, "attribute '{}' holds {}, which is out of range", name, index);
    return checked(name, Indices(given.begin(), given.end()));
  }

  Doubles tensor(const std::string& name) {
    const TensorView view = view_of(held_ = attributes_.take_or(name, Tensor()));
    Doubles values(held_.size());
    if (!values.empty()) load(view, all_of(view), values.data());
    return checked(name, std::move(values));
  }

  /// A list of floats, or a tensor under a longer name.
  Doubles reals(const std::string& name) {
    const auto given = attributes_.take_or<Reals>(name, {});
    return given.empty() ? tensor(name + "_as_tensor") : checked(name, Doubles(given.begin(), given.end()));
  }

  template <class List>
  List checked(std::string_view name, List list) {
    if (!length_) length_ = list.size();
    require(list.size() == *length_, "attribute '{}' has {} entries; expected {}", name, list.size(),
            *length_);
    return list;
  }

 private:
  Attributes& attributes_;
  std::optional<size_t> length_;
  Tensor held_;
};

enum class Aggregation { average, sum, min, max };

/// Integers are compared as float32, as in onnxruntime.
Value* scores_of(const NodeBuilder& node, Trees trees, Aggregation aggregation,
                 FunctionRef<std::string(size_t)> describe) {
  const FormulaBuilder make(node);
  const DataType type = node.input(0)->fact.type == DataType::float64 ? DataType::float64 : DataType::float32;
  const auto count = static_cast<float>(std::max<size_t>(trees.roots.size(), 1));
  const auto aggregate = aggregation == Aggregation::min   ? Forest::Aggregate::min
                         : aggregation == Aggregation::max ? Forest::Aggregate::max
                                                           : Forest::Aggregate::sum;
  Value* const scores =
      make(std::make_shared<Forest>(std::move(trees), aggregate, describe), {feature_rows(node, type)});
  return aggregation == Aggregation::average ? make("Div", {scores, make.number(count, type)}) : scores;
}

int32_t take_targets(Attributes& attributes) {
  const int64_t count = take_count(attributes, "n_targets");
  require<LimitError>(count < INT32_MAX, "it has {} targets; the limit is {}", count, INT32_MAX - 1);
  return static_cast<int32_t>(count);
}

/// The older form, where a tree and a number name each node and leaf, and a tree starts at the first that is
/// listed.
class NumberedTrees {
 public:
  /// `prefix` starts the names of the votes' attributes.
  NumberedTrees(Attributes& attributes, const std::string& prefix, int32_t targets) {
    trees.targets = targets;
    read_nodes(attributes);
    read_votes(attributes, prefix);
    ParallelLists(attributes).reals("nodes_hitrates");  // only a hint
    base = ParallelLists(attributes).reals("base_values");
  }

  Value* scores(const NodeBuilder& node, Aggregation aggregation) {
    require(base.empty() || std::ssize(base) == trees.targets, "it has {} base values; expected {}",
            base.size(), trees.targets);
    const FormulaBuilder make(node);
    Value* const sums = scores_of(node, std::move(trees), aggregation, [&](size_t branch) {
      return fmt::format("node {} of tree {}", names_[branch].second, names_[branch].first);
    });
    return base.empty()
               ? sums
               : make.sum(sums, make.cast(node.graph.add_constant(list_tensor(base)), sums->fact.type));
  }

  Trees trees;
  Doubles base;

 private:
  static uint64_t key(uint64_t tree, uint64_t number) { return tree << 32 | number; }

  Trees::Child find(int32_t tree, int32_t number) const {
    const auto found = children_.find(key(tree, number));
    require(found != children_.end(), "node {} is out of range: tree {} has none of that number", number,
            tree);
    return found->second;
  }

  void read_nodes(Attributes& attributes) {
    static constexpr std::string_view tests[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                 "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    ParallelLists lists(attributes);
    const Indices tree = lists.indices("nodes_treeids"), number = lists.indices("nodes_nodeids");
    const auto modes =
        lists.checked("nodes_modes", attributes.take_or<std::vector<std::string>>("nodes_modes", {}));
    const Doubles thresholds = lists.reals("nodes_values");
    const Indices passes_nan = lists.indices("nodes_missing_value_tracks_true", true);
    // A leaf may have any number in these, often -1.
    const auto any_numbers = [&](const char* name) {
      return lists.checked(name, attributes.take_or<std::vector<int64_t>>(name, {}));
    };
    const auto feature = any_numbers("nodes_featureids"), yes = any_numbers("nodes_truenodeids"),
               no = any_numbers("nodes_falsenodeids");
    const auto index = [](int64_t value, std::string_view what) {
      require(value >= 0 && value < INT32_MAX, "{} {} is out of range", what, value);
      return static_cast<int32_t>(value);
    };
    std::unordered_map<int32_t, bool> has_root;
    children_.reserve(tree.size());
    for (size_t i = 0; i < tree.size(); ++i) {
      const bool is_leaf = modes[i] == "LEAF";
      const auto child = static_cast<Trees::Child>(is_leaf ? ~trees.leaves.size() : trees.branches.size());
      require(children_.emplace(key(tree[i], number[i]), child).second, "tree {} has node {} twice", tree[i],
              number[i]);
      if (!std::exchange(has_root[tree[i]], true)) trees.roots.push_back(child);
      if (is_leaf) {
        trees.leaves.emplace_back();
        continue;
      }
      const auto* const test = std::ranges::find(tests, modes[i]);
      require(test != std::end(tests), "the mode '{:.40}' is unknown", modes[i]);
      trees.branches.push_back({thresholds[i], index(feature[i], "feature"), index(yes[i], "node"),
                                index(no[i], "node"), static_cast<Trees::Test>(test - tests),
                                passes_nan[i] != 0});
      names_.emplace_back(tree[i], number[i]);
    }
    for (size_t i = 0; i < names_.size(); ++i) {
      for (Trees::Child* child : {&trees.branches[i].yes, &trees.branches[i].no})
        *child = find(names_[i].first, *child);
    }
  }

  /// Old converters leave votes on branches, which count for nothing.
  void read_votes(Attributes& attributes, const std::string& prefix) {
    ParallelLists lists(attributes);
    const Indices tree = lists.indices(prefix + "treeids"), number = lists.indices(prefix + "nodeids"),
                  target = lists.indices(prefix + "ids");
    const Doubles weights = lists.reals(prefix + "weights");
    std::vector<std::pair<Trees::Child, size_t>> by_leaf;
    for (size_t i = 0; i < tree.size(); ++i) {
      if (const Trees::Child child = find(tree[i], number[i]); child < 0) by_leaf.emplace_back(~child, i);
    }
    std::ranges::sort(by_leaf);
    for (const auto& [leaf, i] : by_leaf) {
      Trees::Range& range = trees.leaves[leaf];
      if (range.last == 0) range.first = trees.votes.size();
      trees.votes.push_back({target[i], weights[i]});
      range.last = trees.votes.size();
    }
  }

  std::unordered_map<uint64_t, Trees::Child> children_;
  std::vector<std::pair<int32_t, int32_t>> names_;  // of each branch
};

Values tree_regressor(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const int32_t targets = take_targets(node.attributes);
  const Transform transform = take_transform(node.attributes);
  constexpr Aggregation named[] = {Aggregation::sum, Aggregation::average, Aggregation::min,
                                   Aggregation::max};
  const auto aggregation =
      named[node.attributes.take_choice<size_t>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  NumberedTrees ensemble(node.attributes, "target_", targets);
  node.require_no_attributes();
  return {regressed(FormulaBuilder(node), ensemble.scores(node, aggregation), targets, transform)};
}

Values tree_classifier(NodeBuilder& node) {
  node.require_arity(1, 1, 2);
  const Tensor labels = take_labels(node.attributes, "classlabels_int64s", "classlabels_strings");
  const Transform transform = take_transform(node.attributes);
  NumberedTrees ensemble(node.attributes, "class_", static_cast<int32_t>(labels.size()));
  node.require_no_attributes();
  std::vector<Trees::Vote>& votes = ensemble.trees.votes;
  const auto is_like_first = [&](const Trees::Vote& vote) {
    return vote.target == votes[0].target && vote.target < 2;
  };
  if (labels.size() != 2 || !std::ranges::all_of(votes, is_like_first))
    return classified(node, ensemble.scores(node, Aggregation::sum), labels, transform);

  // With two classes, converters store only the second one's votes, and mostly as the first one's.
  ensemble.trees.targets = 1;
  for (Trees::Vote& vote : votes) vote.target = 0;
  if (ensemble.base.size() == 2) ensemble.base.erase(ensemble.base.begin());
  const bool is_probability =
      std::ranges::none_of(votes, [](const Trees::Vote& vote) { return vote.weight < 0; });
  return classified_by_one(node, ensemble.scores(node, Aggregation::sum), labels, transform, is_probability);
}

template <class Enum>
Enum take_numbered(Attributes& attributes, std::string_view name, Enum fallback, Enum last) {
  const auto number = attributes.take_or(name, static_cast<int64_t>(fallback));
  require(number >= 0 && number <= static_cast<int64_t>(last), "attribute '{}' is {}; expected 0 to {}", name,
          number, static_cast<int>(last));
  return static_cast<Enum>(number);
}

/// The members of each branch in turn lie in one list, where a NaN ends them.
void read_branches(Attributes& attributes, Trees& trees) {
  ParallelLists lists(attributes);
  const Indices feature = lists.indices("nodes_featureids"), yes = lists.indices("nodes_truenodeids"),
                no = lists.indices("nodes_falsenodeids");
  const Indices yes_is_leaf = lists.indices("nodes_trueleafs"),
                no_is_leaf = lists.indices("nodes_falseleafs");
  const Indices passes_nan = lists.indices("nodes_missing_value_tracks_true", true);
  const Doubles modes = lists.tensor("nodes_modes"), thresholds = lists.tensor("nodes_splits");
  trees.members = ParallelLists(attributes).tensor("membership_values");
  uint32_t member = 0;
  for (size_t i = 0; i < feature.size(); ++i) {
    require(modes[i] >= 0 && modes[i] <= static_cast<int>(Trees::Test::member), "the mode {} is unknown",
            modes[i]);
    Trees::Branch& branch = trees.branches.emplace_back(
        Trees::Branch{thresholds[i], feature[i], yes_is_leaf[i] != 0 ? ~yes[i] : yes[i],
                      no_is_leaf[i] != 0 ? ~no[i] : no[i],
                      static_cast<Trees::Test>(static_cast<int>(modes[i])), passes_nan[i] != 0});
    if (branch.test != Trees::Test::member) continue;
    require(member < trees.members.size(), "attribute 'membership_values' ends before node {}", i);
    branch.members.first = member;
    while (member < trees.members.size() && !std::isnan(trees.members[member])) ++member;
    branch.members.last = member++;
  }
}

Values tree_ensemble(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Attributes& attributes = node.attributes;
  Trees trees{.roots = ParallelLists(attributes).indices("tree_roots"), .targets = take_targets(attributes)};
  read_branches(attributes, trees);
  ParallelLists leaves(attributes);
  const Indices targets = leaves.indices("leaf_targetids");
  const Doubles weights = leaves.tensor("leaf_weights");
  for (uint32_t i = 0; i < targets.size(); ++i) {
    trees.leaves.push_back({i, i + 1});
    trees.votes.push_back({targets[i], weights[i]});
  }
  const Aggregation aggregation =
      take_numbered(attributes, "aggregate_function", Aggregation::sum, Aggregation::max);
  const Transform transform = take_numbered(attributes, "post_transform", Transform::none, Transform::probit);
  attributes.take<Tensor>("nodes_hitrates");
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const scores = scores_of(node, std::move(trees), aggregation,
                                  [](size_t branch) { return fmt::format("node {}", branch); });
  return {make.cast(transformed(make, scores, transform), node.input(0)->fact.type)};
}

constexpr Composite tree_entries[] = {
    {"TreeEnsemble", tree_ensemble},
    {"TreeEnsembleClassifier", tree_classifier},
    {"TreeEnsembleRegressor", tree_regressor},
};

}  // namespace

extern constinit const CompositeTable tree_composites{tree_entries, ml_domain};

}  // namespace plait::onnx
