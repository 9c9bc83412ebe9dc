// A node that a registered function computes. Neither the function nor its rule is trusted: each answer is
// checked against the one before it, since memory has been planned by that.
#pragma once

#include "function/registration.hpp"
#include "graph/graph.hpp"

namespace plait {

class Custom final : public Op {
 public:
  /// Asks the rule about `inputs`, as far as they are known at load. `label` names the node in errors.
  Custom(std::shared_ptr<const Registration> registration, Call attributes, std::span<Value* const> inputs,
         size_t output_count, std::string label);

  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  bool is_pure() const override { return false; }

 private:
  std::vector<Fact> ask_rule(std::span<const Fact* const> inputs, size_t output_count) const;
  Fact to_fact(const TensorInfo& info, size_t index) const;
  [[noreturn]] void refuse(std::string_view what) const;

  std::shared_ptr<const Registration> registration_;
  Call attributes_;
  std::vector<std::string> input_names_;
  std::string label_;
  std::vector<Fact> promised_;  ///< the rule's answer at load, which may cover more outputs than the node has
};

}  // namespace plait
