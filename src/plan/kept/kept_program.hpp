// A second way to run a program whose graph extends its key-value caches with Concat: the caches stay in a
// State, and one plan serves every length. It shares the program's nodes and kernels, and is immutable.
#pragma once

#include <deque>

#include "plan/kept/length_split.hpp"
#include "plan/run/segment.hpp"

namespace plait {

class KeptProgram {
 public:
  /// Null unless the caches can be kept so. One plan covers `program`, which `cpu` has compiled and which
  /// must outlive the result. `mask` is the position of the input that grows with the caches, if there is
  /// one.
  static std::unique_ptr<const KeptProgram> make(const Program& program, const Backend& cpu,
                                                 std::span<const CachePair> pairs,
                                                 std::optional<size_t> mask);

  /// All of the graph, without kernels. Its slots number the values, for the other members too.
  const Schedule& whole() const { return whole_; }
  const JoinedCaches& caches() const { return caches_; }
  const LengthSplit& split() const { return split_; }
  std::optional<size_t> mask() const { return mask_; }

  /// It takes the graph's inputs at `trunk_inputs`, then the border, and gives the graph's outputs at
  /// `trunk_outputs`.
  const Segment& trunk() const { return *trunk_; }
  const std::vector<size_t>& trunk_inputs() const { return trunk_inputs_; }
  const std::vector<size_t>& trunk_outputs() const { return trunk_outputs_; }

  /// True if the trunk takes nothing from the prologue, so that its samples may have different lengths.
  bool mixes_lengths() const;

  /// Use `make`.
  KeptProgram(const Subgraph& all, std::optional<size_t> mask);

 private:
  const Node& replace_attention(const ScheduledNode& scheduled);
  void make_trunk(const Program& program, const Backend& cpu);

  Schedule whole_;
  std::optional<size_t> mask_;
  JoinedCaches caches_;
  LengthSplit split_;
  std::deque<Node> attentions_;  // each has a KeptAttention, and is in no graph
  std::vector<std::unique_ptr<Kernel>> attention_kernels_;
  std::vector<size_t> trunk_inputs_, trunk_outputs_;
  std::unique_ptr<Segment> trunk_;
};

}  // namespace plait
