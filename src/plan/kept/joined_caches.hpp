// Finds the key-value caches that a graph extends with Concat, and the attentions that read them.
#pragma once

#include "ops/nn/kept_attention.hpp"
#include "plan/specialise/schedule.hpp"

namespace plait {

/// The positions of a past among a graph's inputs, and of its present among the outputs.
struct CachePair {
  size_t input, output;
};

/// Each present is Concat(past, new tokens) along the third of four axes. Its elements are read only as the
/// keys or values of attentions, through views that repeat heads or swap the last two axes.
class JoinedCaches {
 public:
  using Slot = Schedule::Slot;

  /// None unless every pair is such a cache. `whole` has all of the graph's nodes, and must outlive this.
  static std::optional<JoinedCaches> find(const Schedule& whole, std::span<const CachePair> pairs);

  /// Whether the value is a past, a present or a view of one, whose elements a state's run never makes.
  bool holds(Slot slot) const { return members_[slot].has_value(); }
  /// Of such a value: the position of its pair.
  size_t pair_of(Slot slot) const { return members_[slot].value().pair; }
  /// By pair.
  const std::vector<CachePart>& parts() const { return parts_; }
  int64_t token_floats() const { return token_floats_; }
  /// The pair's Concat, and the input of it that has the new tokens.
  const Node& join(size_t pair) const { return *joins_[pair]->node; }
  Slot fresh(size_t pair) const { return joins_[pair]->inputs[1]; }
  const std::vector<const ScheduledNode*>& attentions() const { return attentions_; }

  /// What the sizes known at load cannot prove: that with these shapes, by slot, each Concat adds `steps`
  /// tokens, the views only repeat whole heads, and the attentions broadcast nothing but heads and masks.
  bool fit(std::span<const TensorView> tensors, int64_t batch, int64_t steps) const;

 private:
  struct Member {
    size_t pair;
    bool is_past = false;
    bool is_swapped = false;  ///< its last axes are [size, tokens]
  };

  bool add_pair(const Schedule& whole, const CachePair& pair);
  /// False if the node reads a cache in a way that is not allowed.
  bool add_reader(const Schedule& whole, const ScheduledNode& scheduled);
  bool add_attention(const ScheduledNode& scheduled);
  bool view_fits(const ScheduledNode& view, std::span<const TensorView> tensors, int64_t batch) const;
  bool attention_fits(const ScheduledNode& attention, std::span<const TensorView> tensors,
                      int64_t batch) const;

  std::vector<std::optional<Member>> members_;  // by slot
  std::vector<CachePart> parts_;
  int64_t token_floats_ = 0;
  std::vector<const ScheduledNode*> joins_, views_, attentions_;
};

/// The slot of an optional input; none if it is omitted.
inline std::optional<size_t> slot_of_input(const ScheduledNode& scheduled, size_t index) {
  if (scheduled.node->input(index) == nullptr) return std::nullopt;
  return scheduled.inputs[index];
}

}  // namespace plait
