// Attention to one block of a key-value cache; see CacheLayout.
#include <bit>

#include "kernels/cache_arguments.hpp"
#include "kernels/simd/bytes.hpp"
#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t block = CacheLayout::block, panel_keys = 2 * lanes;
/// A decoding step reads each block once, from memory, and the next one lies behind it.
constexpr int64_t fetch_floats = 1024;

template <bool narrow>
constexpr int64_t pair_vector = narrow ? lanes : 2 * lanes;

/// One element of each pair of a vector. Narrow ones come 65,536 times too large. The low one then adds a
/// fraction to the high one, which was rounded with that in mind.
template <bool narrow>
HWY_INLINE Vec pair_element(const float* pairs, int which) {
  if (!narrow) return load(pairs + which * lanes);
  const Words words = load_words(pairs, Whole());
  return to_float(which == 0 ? words : hn::ShiftLeft<16>(words));
}

template <int rows>
HWY_INLINE void add_products(Vec (&sums)[rows][2], const float* left, int64_t stride, Vec first, Vec second) {
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    const Vec x = splat(left[r * stride]);
    accumulate_copy(sums[r][0], x, first);
    accumulate_copy(sums[r][1], x, second);
  }
}

/// out[r][0] and out[r][second] become the two vectors of `add(sums)`.
template <int rows, class Add>
HWY_INLINE void fill_tile(float* out, int64_t stride, int64_t second, const Add& add) {
  Vec sums[rows][2];
  PLAIT_UNROLL
  for (int i = 0; i < 2 * rows; ++i) sums[i / 2][i % 2] = zero();
  add(sums);
  PLAIT_UNROLL
  for (int i = 0; i < 2 * rows; ++i) store(sums[i / 2][i % 2], out + i / 2 * stride + i % 2 * second);
}

/// Applies the cap and the bias to one query's scores from `first` to `last` of the block, and hides the keys
/// that it does not see.
HWY_NOINLINE void adjust(const BlockAttention& job, const SeenKeys& seen, int64_t first, int64_t last,
                         float* scores) {
  const int64_t from = std::clamp(seen.first - job.first_key, first, last),
                to = std::clamp(seen.last - job.first_key, from, last);
  for (int64_t i = first; job.cap > 0 && i < last; i += lanes)
    store(hn::Mul(tanh(hn::Div(load(scores + i), splat(job.cap))), splat(job.cap)), scores + i);
  for (int64_t i = from; seen.bias != nullptr && i < to; ++i) scores[i] += seen.bias[job.first_key + i];
  std::fill(scores + first, scores + from, -std::numeric_limits<float>::infinity());
  std::fill(scores + to, scores + last, -std::numeric_limits<float>::infinity());
}

/// Turns the scores from `first` to `last` of the block into weights. The rows go together, so that their
/// chains overlap.
template <bool narrow, int rows>
HWY_INLINE void weigh(const float* value_scales, int64_t first, int64_t last, float* scores, Rows tails) {
  Vec peaks[rows], totals[rows];
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) {
    // Finite, so that a hidden key's distance from it is minus infinity and not NaN.
    peaks[r] = splat(std::numeric_limits<float>::lowest());
    totals[r] = zero();
  }
  for (int64_t i = first; i < last; i += lanes) {
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) peaks[r] = hn::Max(peaks[r], load(scores + r * block + i));
  }
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) tails.at(r).data[0] = hn::GetLane(hn::MaxOfLanes(tag, peaks[r]));
  for (int64_t i = first; i < last; i += lanes) {
    Vec weights[rows];
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r)
      weights[r] = exp_scaled(hn::Sub(load(scores + r * block + i), splat(tails.at(r).data[0])), 0);
    const Vec scales = narrow ? load(value_scales + i) : zero();
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) {
      store(narrow ? hn::Mul(weights[r], scales) : weights[r], scores + r * block + i);
      totals[r] = hn::Add(totals[r], weights[r]);
    }
  }
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) tails.at(r).data[1] = hn::GetLane(hn::SumOfLanes(tag, totals[r]));
}

template <bool narrow, int rows>
void attend_tile(const BlockAttention& job) {
  constexpr int64_t step = pair_vector<narrow>;
  const int64_t half = job.layout.half(), stride = job.layout.sums_floats();
  int64_t first = block, last = 0;
  for (int r = 0; r < rows; ++r) {
    first = std::min(first, std::max<int64_t>(job.seen[r].first - job.first_key, 0));
    last = std::max(last, std::min(job.seen[r].last - job.first_key, block));
  }
  const int64_t start = first / panel_keys * panel_keys, end = std::max(round_up(last, lanes), start);
  const float* scales = job.head + (narrow ? 2 * job.layout.part_floats() : 0);

  alignas(64) float scores[rows * block];
  for (int64_t key = start; key < last; key += panel_keys) {
    fill_tile<rows>(scores + key, block, lanes, [&](auto& sums) PLAIT_LAMBDA {
      const float* keys = job.head + key * half * step / lanes;
      for (const float *query = job.queries, *stop = query + rows * half * 2; query < stop;
           query += 2 * rows, keys += 2 * step) {
        PLAIT_UNROLL
        for (int64_t i = 0; i < 2 * step; i += 16) __builtin_prefetch(keys + fetch_floats + i);
        PLAIT_UNROLL
        for (int which = 0; which < 2; ++which)
          add_products(sums, query + which * rows, 1, pair_element<narrow>(keys, which),
                       pair_element<narrow>(keys + step, which));
      }
      PLAIT_UNROLL
      for (int v = 0; v < 2; ++v) {
        const Vec scale =
            narrow ? hn::Mul(load(scales + key + v * lanes), splat(job.scale)) : splat(job.scale);
        PLAIT_UNROLL
        for (int r = 0; r < rows; ++r) sums[r][v] = hn::Mul(sums[r][v], scale);
      }
    });
  }
  for (int r = 0; r < rows; ++r) {
    const SeenKeys& seen = job.seen[r];
    if (job.cap > 0 || seen.bias != nullptr || seen.first > job.first_key + start ||
        seen.last < job.first_key + end)
      adjust(job, seen, start, end, scores + r * block);
  }
  weigh<narrow, rows>(scales + block, start, end, scores, {job.sums + 2 * half, stride});
  for (int64_t pair = 0; pair < half; pair += lanes) {
    fill_tile<rows>(job.sums + pair, stride, half, [&](auto& sums) PLAIT_LAMBDA {
      const float* values = job.head + job.layout.part_floats() + (pair / lanes * block + first) * step;
      for (const float *weights = scores + first, *stop = scores + last; weights < stop;
           ++weights, values += step) {
        __builtin_prefetch(values + fetch_floats);
        add_products(sums, weights, block, pair_element<narrow>(values, 0), pair_element<narrow>(values, 1));
      }
    });
  }
}

template <bool narrow, int rows = CacheLayout::tile_queries>
void attend_rows(const BlockAttention& job) {
  if constexpr (rows > 1) {
    if (job.count < rows) return attend_rows<narrow, rows - 1>(job);
  }
  attend_tile<narrow, rows>(job);
}

HWY_INLINE Vec load_padded(const float* head, int64_t size, int64_t first) {
  return first + lanes <= size ? load(head + first)
         : first < size        ? Partial{size - first}.load(head + first)
                               : zero();
}

/// Calls `put(pair, which, vector)` for the vectors that stand for a head in the cache. Returns their scale.
template <class Put>
HWY_INLINE float encode(const CacheLayout& layout, const float* head, const Put& put) {
  const int64_t size = layout.size, half = layout.half();
  if (!layout.is_narrow) {
    for (int64_t i = 0; i < 2 * half; i += lanes) put(i % half, i / half, load_padded(head, size, i));
    return 1;
  }
  // As integers, magnitudes compare as they should, and NaN is the largest.
  auto largest = hn::Zero(signed_tag);
  for (int64_t i = 0; i < size; i += lanes)
    largest = hn::Max(largest, hn::BitCast(signed_tag, hn::Abs(load_padded(head, size, i))));
  const float scale = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(signed_tag, largest))) / 32766;
  const Vec inverse = splat(scale >= std::numeric_limits<float>::min() ? 1 / scale : 0);
  for (int64_t i = 0; i < half; i += lanes) {
    const auto low = hn::NearestInt(hn::Mul(load_padded(head, size, half + i), inverse));
    const auto high = hn::NearestInt(hn::NegMulAdd(hn::ConvertTo(tag, low), splat(0x1p-16F),
                                                   hn::Mul(load_padded(head, size, i), inverse)));
    put(i, 0,
        hn::BitCast(tag,
                    hn::Add(hn::ShiftLeft<16>(hn::BitCast(word_tag, high)), hn::BitCast(word_tag, low))));
  }
  return scale * 0x1p-16F;
}

}  // namespace

void attend_block(const BlockAttention& job) {
  job.layout.is_narrow ? attend_rows<true>(job) : attend_rows<false>(job);
}

void cache_token(const CacheLayout& layout, const float* key, const float* value, float* head,
                 int64_t index) {
  const int64_t step = layout.pair_floats() * lanes;
  float* const keys =
      head + index / panel_keys * layout.half() * 2 * step + index / lanes % 2 * step + index % lanes;
  const float key_scale = encode(layout, key, [&](int64_t pair, int64_t which, Vec elements) PLAIT_LAMBDA {
    float each[lanes];
    store(elements, each);
    for (int64_t i = 0; i < lanes; ++i)
      std::memcpy(keys + (pair + i) * 2 * step + which * lanes, each + i, sizeof(float));
  });
  float* const values = head + layout.part_floats() + index * step;
  const float value_scale =
      encode(layout, value, [&](int64_t pair, int64_t which, Vec elements) PLAIT_LAMBDA {
        store(elements, values + pair / lanes * block * step + which * lanes);
      });
  if (!layout.is_narrow) return;
  head[2 * layout.part_floats() + index] = key_scale;
  head[2 * layout.part_floats() + block + index] = value_scale;
}

void merge_sums(const CacheLayout& layout, int64_t count, const float* more, float* sums) {
  const int64_t tail = 2 * layout.half(), stride = layout.sums_floats();
  for (; count > 0; --count, more += stride, sums += stride) {
    const Vec own = splat(sums[tail]), other = splat(more[tail]);
    const auto rises = hn::Gt(other, own);
    const Vec lesser = exp_scaled(hn::Neg(hn::Abs(hn::Sub(own, other))), 0);
    const Vec kept = hn::IfThenElse(rises, lesser, splat(1)), added = hn::IfThenElse(rises, splat(1), lesser);
    for (int64_t i = 0; i < tail; i += lanes)
      store(hn::MulAdd(load(more + i), added, hn::Mul(load(sums + i), kept)), sums + i);
    sums[tail] = hn::GetLane(hn::IfThenElse(rises, other, own));
    sums[tail + 1] = sums[tail + 1] * hn::GetLane(kept) + more[tail + 1] * hn::GetLane(added);
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
