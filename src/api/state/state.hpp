// What a State is a handle to.
#pragma once

#include <atomic>

#include "api/loaded_model.hpp"
#include "api/state/cache_memory.hpp"
#include "api/state/in_place.hpp"
#include "api/state/token_mask.hpp"
#include "plan/kept/kept_sequences.hpp"

namespace plait::detail {

/// What a state's model and options decide. It never changes.
struct StateLayout {
  StateLayout(std::shared_ptr<const LoadedModel> loaded, const StateOptions& options);

  std::shared_ptr<const LoadedModel> model;
  std::vector<CarriedPair> pairs;
  std::vector<bool> is_carried;  ///< by output
  std::shared_ptr<const std::vector<TensorInfo>> returned;
  const TensorInfo *tokens = nullptr, *mask = nullptr, *positions = nullptr,
                   *branch = nullptr;  ///< null if the model has none
  int64_t capacity = 0;
  std::optional<CachePlan> caches;    ///< if they are CachedAttentions', and stay in place
  const KeptProgram* kept = nullptr;  ///< if the graph extends them with Concat, and they can stay in place
  bool mixes_lengths = false;         ///< samples of one run may then differ in length
};

class CarriedState {
 public:
  CarriedState(std::shared_ptr<const LoadedModel> model, const StateOptions& options);
  CarriedState(const CarriedState& other);

  int64_t length() const { return length_; }
  bool is_in_place() const { return layout_->caches || (layout_->kept != nullptr && !copies_caches_); }
  bool can_share_runs() const { return is_in_place() && layout_->mixes_lengths; }
  void rewind(int64_t length);
  /// With the state of `options`, or with its states. Throws InputError unless `model` is theirs.
  static Outputs run(const LoadedModel& model, std::span<const Input> inputs, const RunOptions& options);

 private:
  class Use;
  class Run;

  /// Makes the tensors or the caches for a first run.
  void start(int64_t batch);
  /// Moves the tokens of `sequences_` to `tensors_`, for a run that the KeptProgram cannot take.
  void fall_back_to_copies();

  std::shared_ptr<const StateLayout> layout_;
  std::vector<Tensor> tensors_;               // by pair; empty where the caches stay in place
  std::vector<CacheMemory> caches_;           // by sample, if the layout has a CachePlan
  std::unique_ptr<KeptSequences> sequences_;  // if it has a KeptProgram, and the state has not fallen back
  std::atomic<bool> copies_caches_ = false;   // it has fallen back
  std::vector<TokenMask> masks_;              // by sample
  std::atomic<int64_t> length_ = 0;
  mutable std::atomic<bool> is_in_use_ = false;

  /// What a run feeds. It is kept for its room.
  struct Room {
    std::vector<Input> feeds;
    std::vector<Tensor> empty_pasts;
    std::vector<SampleCache> samples;
    std::vector<KeptSequences*> sequences;
    Tensor mask, positions, branch;
  } room_;
};

/// Claims a state for one call.
class CarriedState::Use {
 public:
  explicit Use(const CarriedState& state) : state_(state) {
    require<InputError>(!state.is_in_use_.exchange(true),
                        "the state is in use by another call; give each thread a clone");
  }
  ~Use() { state_.is_in_use_ = false; }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

 private:
  const CarriedState& state_;
};

/// The tensors that a first run feeds: zeros, with no tokens. A size that the file leaves open is the
/// batch's, unless the output is known to have another.
std::vector<Tensor> first_tensors(const StateLayout& layout, int64_t batch);

}  // namespace plait::detail
