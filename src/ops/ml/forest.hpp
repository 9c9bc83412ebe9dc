// An ensemble of decision trees, in one form for TreeEnsemble and its older Classifier and Regressor.
#pragma once

#include "base/function_ref.hpp"
#include "graph/op.hpp"

namespace plait {

struct Trees {
  /// In the order of TreeEnsemble's numbers.
  enum class Test : uint8_t { at_most, less, at_least, greater, equal, not_equal, member };

  /// A branch by its index, or a leaf by the complement of its own. Several branches may share a child.
  using Child = int32_t;

  struct Range {
    uint32_t first = 0, last = 0;
  };

  struct Branch {
    double threshold = 0;
    int32_t feature = 0;
    Child yes = 0, no = 0;
    Test test = Test::at_most;
    bool passes_nan = false;  ///< whatever the test says
    Range members;
  };

  struct Vote {
    int32_t target = 0;
    double weight = 0;
  };

  bool passes(const Branch& branch, double value) const;
  std::span<const Vote> votes_of(Child leaf) const {
    return std::span(votes).subspan(leaves[~leaf].first, leaves[~leaf].last - leaves[~leaf].first);
  }
  std::span<const double> members_of(const Branch& branch) const {
    return std::span(members).subspan(branch.members.first, branch.members.last - branch.members.first);
  }

  std::vector<Child> roots;
  std::vector<Branch> branches;
  std::vector<Range> leaves;  ///< of the votes
  std::vector<Vote> votes;
  std::vector<double> members;
  int32_t targets = 1;
};

/// Input: [rows, features] of float32 or float64. Output: [rows, targets], where a target without a vote is
/// 0. Votes are summed in that type and in the order of the trees, so that a tie falls as in onnxruntime.
class Forest final : public Op {
 public:
  enum class Aggregate { sum, min, max };

  /// Throws Invalid for an index that is out of range. For a cycle, it names a branch on it by `describe`.
  Forest(Trees trees, Aggregate aggregate, FunctionRef<std::string(size_t branch)> describe);

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override {
    return question.axis == 0 ? AxisUse::aligned(0) : AxisUse();
  }

  const Trees& trees() const { return trees_; }
  Aggregate aggregate() const { return aggregate_; }

 private:
  template <class T>
  void score_row(const T* features, T* scores) const;

  Trees trees_;
  Aggregate aggregate_;
  int64_t features_ = 0;  // that a row must have
};

}  // namespace plait
