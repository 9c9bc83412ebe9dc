#include "kernels/product/byte_budget.hpp"

#include <cstring>

namespace plait::kernels {
namespace {

/// With at most this much in all, each positive weight is a signed byte too.
constexpr int positive_budget = byte_budget - 1;

/// The distances from the first of four depths that share a budget.
constexpr int sharing[] = {0, 1, 4, 5};

// Compilers turn these into the vectors that every processor of the architecture has.
using Eight = int16_t __attribute__((vector_size(16)));
using Four = int32_t __attribute__((vector_size(16)));
using Two = uint64_t __attribute__((vector_size(16)));
using EightBytes = uint8_t __attribute__((vector_size(8)));

/// Appends amounts to one column's corrections.
class CorrectionList {
 public:
  explicit CorrectionList(std::vector<Correction>& all) : all_(all) {}

  void add(int64_t depth, int amount) {
    while (amount != 0) {
      if (used_ % 4 == 0) all_.push_back({});
      Correction& last = all_.back();
      const int slot = used_++ % 4, partner = slot % 2 == 1 ? last.amounts[slot - 1] : 0;
      const int taken =
          std::clamp(amount, -byte_budget - std::min(partner, 0), positive_budget - std::max(partner, 0));
      last.depths[slot] = static_cast<uint16_t>(depth);
      last.amounts[slot] = static_cast<int8_t>(taken);
      amount -= taken;
    }
  }

 private:
  std::vector<Correction>& all_;
  unsigned used_ = 0;
};

/// Four weights that pass the budget on one side.
struct Excess {
  int16_t first, sign;
  int32_t amount;
};

/// Takes from the largest of the four, so that few change.
void take_excess(int16_t* weights, Excess excess, int64_t start, CorrectionList& list) {
  int16_t* const four = weights + excess.first;
  while (excess.amount > 0) {
    // The size in the upper bits and the distance in the lower, so that no branch has to be predicted.
    int largest = 0;
    for (const int distance : sharing)
      largest = std::max(largest, excess.sign * four[distance] * 8 + distance);
    const int amount = std::min(excess.amount, largest >> 3), distance = largest & 7;
    four[distance] = static_cast<int16_t>(four[distance] - excess.sign * amount);
    excess.amount -= amount;
    list.add(start + excess.first + distance, excess.sign * amount);
  }
}

/// By how much the positive totals of the two fours pass the budget, and then their negative totals.
Four measure_excess(Eight weights) {
  const Eight none{}, positive = weights > none ? weights : none, negative = positive - weights;
  const auto halves =
      reinterpret_cast<Four>(__builtin_shufflevector(positive, negative, 0, 1, 2, 3, 8, 9, 10, 11) +
                             __builtin_shufflevector(positive, negative, 4, 5, 6, 7, 12, 13, 14, 15));
  return (halves & 0xFFFF) + (halves >> 16) -
         Four{positive_budget, positive_budget, byte_budget, byte_budget};
}

/// Depths that are measured before any is mended. Whether four pass the budget cannot be predicted, so those
/// that do are first listed without a branch.
constexpr int listed_depths = 256;

void fit_some(const uint8_t* bytes, int count, int16_t zero, int64_t start, int8_t* out,
              CorrectionList& list) {
  alignas(16) int16_t weights[listed_depths];
  Four amounts[listed_depths / 8];
  uint8_t marks[listed_depths / 8];
  int eights = 0;
  for (int k = 0; k < count; k += 8) {
    EightBytes narrow;
    std::memcpy(&narrow, bytes + k, sizeof narrow);
    const Eight eight = __builtin_convertvector(narrow, Eight) - zero;
    std::memcpy(weights + k, &eight, sizeof eight);
    amounts[eights] = measure_excess(eight);
    marks[eights] = static_cast<uint8_t>(k);
    const auto over = reinterpret_cast<Two>(amounts[eights] > 0);
    eights += (over[0] | over[1]) != 0 ? 1 : 0;
  }
  Excess found[listed_depths / 2];
  int fours = 0;
  for (int i = 0; i < eights; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      found[fours] = {static_cast<int16_t>(marks[i] + j % 2 * 2), static_cast<int16_t>(j < 2 ? 1 : -1),
                      amounts[i][j]};
      fours += amounts[i][j] > 0 ? 1 : 0;
    }
  }
  for (int i = 0; i < fours; ++i) take_excess(weights, found[i], start, list);
  for (int k = 0; k < count; k += 8) {
    Eight eight;
    std::memcpy(&eight, weights + k, sizeof eight);
    const auto narrow = __builtin_convertvector(eight, EightBytes);
    std::memcpy(out + k, &narrow, sizeof narrow);
  }
}

}  // namespace

void fit_budget(const uint8_t* weights, int64_t depth, int zero, int8_t* out,
                std::vector<Correction>& corrections) {
  CorrectionList list(corrections);
  const int64_t whole = depth - depth % budget_stretch;
  const auto fit = [&](const uint8_t* bytes, int64_t count, int64_t start) {
    fit_some(bytes, static_cast<int>(count), static_cast<int16_t>(zero), start, out + start, list);
  };
  for (int64_t k = 0; k < whole; k += listed_depths)
    fit(weights + k, std::min<int64_t>(listed_depths, whole - k), k);
  if (whole == depth) return;
  uint8_t last[budget_stretch];
  std::memset(last, zero, sizeof last);
  std::memcpy(last, weights + whole, depth - whole);
  fit(last, budget_stretch, whole);
}

}  // namespace plait::kernels
