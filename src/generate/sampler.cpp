#include "generate/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/error.hpp"

namespace plait::detail {
namespace {

/// The first of the highest logits. Few pieces hold a new highest, and the test of a piece is vectorised.
int64_t likeliest(std::span<const float> logits) {
  constexpr size_t piece = 64;
  size_t best = 0;
  for (size_t first = 0; first < logits.size(); first += piece) {
    const float peak = logits[best];
    int passes = first + piece > logits.size() ? 1 : 0;
    if (passes == 0) {
      for (size_t i = 0; i < piece; ++i) passes |= logits[first + i] <= peak ? 0 : 1;
    }
    for (size_t i = first; passes != 0 && i < std::min(first + piece, logits.size()); ++i) {
      require<ModelError>(!std::isnan(logits[i]), "the model gave NaN as the logit of token {}", i);
      if (logits[i] > logits[best]) best = i;
    }
  }
  return static_cast<int64_t>(best);
}

/// From 0 up to 1. The standard fixes both algorithms, so a seed means the same everywhere.
double draw(uint64_t seed, uint64_t position) {
  std::seed_seq sequence{seed & UINT32_MAX, seed >> 32, position};
  return static_cast<double>(std::mt19937_64(sequence)() >> 11) * 0x1p-53;
}

}  // namespace

void require_valid(const Sampling& sampling) {
  const auto check = [](bool holds, std::string_view name, auto value, std::string_view range) {
    require<InputError>(holds, "{} is {}; it must be {}", name, value, range);
  };
  check(sampling.max_tokens.value_or(0) >= 0, "max_tokens", sampling.max_tokens.value_or(0), "0 or more");
  check(sampling.repetition_penalty > 0 && std::isfinite(sampling.repetition_penalty), "repetition_penalty",
        sampling.repetition_penalty, "finite and above 0");
  check(sampling.temperature >= 0 && std::isfinite(sampling.temperature), "temperature", sampling.temperature,
        "finite, and 0 or more");
  check(sampling.top_k >= 0, "top_k", sampling.top_k, "0 or more");
  check(sampling.top_p >= 0 && sampling.top_p <= 1, "top_p", sampling.top_p, "from 0 to 1");
  check(sampling.min_p >= 0 && sampling.min_p <= 1, "min_p", sampling.min_p, "from 0 to 1");
}

// A token is penalised once, however often it has occurred.
void Sampler::penalise(double penalty, std::span<const int64_t> tokens, std::span<float> logits) {
  candidates_.clear();
  for (const int64_t id : tokens) {
    if (id >= 0 && id < std::ssize(logits)) candidates_.push_back({logits[id], static_cast<int32_t>(id)});
  }
  for (const auto [logit, id] : candidates_)
    logits[id] = static_cast<float>(logit > 0 ? logit / penalty : logit * penalty);
}

void Sampler::keep_likeliest(const Sampling& sampling) {
  const auto is_likelier = [](Candidate a, Candidate b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + sampling.top_k, is_likelier);
    candidates_.resize(sampling.top_k);
  }
  if (sampling.top_p == 1) return;
  double total = 0;
  for (const Candidate candidate : candidates_) total += candidate.weight;
  // Those below this weigh less together than what is to be dropped, so they need no sorting. The likeliest
  // weighs 1.
  const double least = std::min((1 - sampling.top_p) * total / static_cast<double>(candidates_.size()), 1.0);
  std::erase_if(candidates_, [&](Candidate candidate) { return candidate.weight < least; });
  std::ranges::sort(candidates_, is_likelier);
  size_t count = 1;
  for (double sum = 1; count < candidates_.size() && sum < sampling.top_p * total; ++count)
    sum += candidates_[count].weight;
  candidates_.resize(count);
}

int64_t Sampler::choose(const Sampling& sampling, std::span<const int64_t> tokens, std::span<float> logits) {
  if (sampling.repetition_penalty != 1) penalise(sampling.repetition_penalty, tokens, logits);
  const int64_t best = likeliest(logits);
  const float peak = logits[best];
  if (sampling.temperature == 0 || sampling.top_k == 1 || std::isinf(peak)) return best;

  // A million tokens of this weight would be drawn less than once in ten million times.
  constexpr double least_exponent = -30;
  candidates_.clear();
  for (size_t id = 0; id < logits.size(); ++id) {
    const double exponent = (double{logits[id]} - peak) / sampling.temperature;
    if (exponent >= least_exponent)
      candidates_.push_back({std::exp(static_cast<float>(exponent)), static_cast<int32_t>(id)});
  }
  keep_likeliest(sampling);
  std::erase_if(candidates_, [&](Candidate candidate) { return candidate.weight < sampling.min_p; });

  double rest = 0;
  for (const Candidate candidate : candidates_) rest += candidate.weight;
  rest *= draw(sampling.seed.value(), tokens.size());
  for (const auto [weight, id] : candidates_) {
    rest -= weight;
    if (rest < 0) return id;
  }
  return best;
}

}  // namespace plait::detail
