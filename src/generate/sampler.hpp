// Choosing a token from a row of logits.
#pragma once

#include <plait/generate.hpp>

namespace plait::detail {

/// Throws InputError for a value outside its range.
void require_valid(const Sampling& sampling);

/// It holds only room to work in.
class Sampler {
 public:
  /// The choice depends on nothing but its arguments; `sampling` has a seed. `tokens` are all so far. The
  /// logits are overwritten.
  int64_t choose(const Sampling& sampling, std::span<const int64_t> tokens, std::span<float> logits);

 private:
  struct Candidate {
    float weight;
    int32_t id;
  };

  void penalise(double penalty, std::span<const int64_t> tokens, std::span<float> logits);
  /// Keeps those that the filters on rank leave.
  void keep_likeliest(const Sampling& sampling);

  std::vector<Candidate> candidates_;
};

}  // namespace plait::detail
