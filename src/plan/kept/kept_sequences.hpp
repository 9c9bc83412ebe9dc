// What a State holds for a KeptProgram, and a run with one or more of those.
#pragma once

#include "backends/common/kept_caches.hpp"
#include "base/memory.hpp"
#include "plan/kept/kept_program.hpp"
#include "plan/kept/prologue.hpp"

namespace plait {

/// A run's shapes are valid, but a KeptProgram cannot take them: see JoinedCaches::fit. Nothing has changed.
class Unfit : public InputError {
 public:
  using InputError::InputError;
};

/// The caches of a batch of sequences that have one length. That length is its owner's to remember; a run
/// writes only behind it. It serves one run at a time.
class KeptSequences {
 public:
  /// `program` must outlive it.
  KeptSequences(const KeptProgram& program, int64_t capacity);

  /// Makes caches for so many samples, whose contents are undefined.
  void start(int64_t batch);
  /// Takes the other's batch and its first `length` tokens.
  void copy_from(const KeptSequences& other, int64_t length);
  /// The first `length` tokens of each cache, as the graph takes its pasts.
  std::vector<Tensor> pasts(int64_t length) const;

  /// Readies a run that adds `steps` tokens to `past`. Returns the mask for the caller to fill in, if the
  /// graph has one.
  TensorView prepare(int64_t past, int64_t steps);

  /// As Program::run, but the pasts and the mask among `inputs` are ignored, and the presents are left out.
  /// Each of `parts` is prepared. One has all the samples, or each of several has one; the program must then
  /// mix lengths.
  static void run(std::span<KeptSequences* const> parts, std::span<const Tensor> inputs,
                  std::span<Tensor> outputs, RunContext& context);

 private:
  int64_t batch() const { return std::ssize(memory_); }
  /// Calls `visit(sample, pair, head, rows)`.
  template <class Visit>
  void for_each_head(const Visit& visit) const;
  /// `sample` is its own among those of the inputs, if it shares the run.
  void run_prologue(std::span<const Tensor> inputs, std::optional<int64_t> sample);
  void run_trunk(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context);

  const KeptProgram& program_;
  int64_t capacity_, past_ = 0, length_ = 0;  // the last two are before and after the present run
  std::vector<Memory> memory_;                // by sample
  std::optional<Prologue> prologue_;          // made by the first run, so that a clone costs little
  TensorView mask_;

  // Kept for their room.
  ReusedMemory mask_room_, scratch_;
  std::vector<TensorView> prologue_inputs_;
  std::vector<KeptSample> samples_;
  std::vector<Tensor> border_, trunk_tensors_;
};

}  // namespace plait
