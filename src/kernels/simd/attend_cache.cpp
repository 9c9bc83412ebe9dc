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
constexpr int64_t fetch_floats = 512;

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
    accumulate(sums[r][0], x, first);
    accumulate(sums[r][1], x, second);
  }
}

/// out[r][0] and out[r][second] become the two vectors of `add(sums)`.
template <int rows, class Add>
HWY_INLINE void fill_tile(float* out, int64_t stride, int64_t second, const Add& add) {
  Vec sums[rows][2];
  PLAIT_UNROLL
  for (int r = 0; r < rows; ++r) sums[r][0] = sums[r][1] = zero();
  add(sums);
  PLAIT_UNROLL
  for (int i = 0; i < 2 * rows; ++i) store(sums[i / 2][i % 2], out + i / 2 * stride + i % 2 * second);
}

/// Applies the scale, the cap and the bias to one query's products with some keys.
HWY_INLINE Vec score_of(const BlockAttention& job, const SeenKeys& seen, Vec products, int64_t key) {
  Vec score = hn::Mul(products, splat(job.scale));
  if (job.cap > 0) score = hn::Mul(tanh(hn::Div(score, splat(job.cap))), splat(job.cap));
  if (seen.bias == nullptr || key >= seen.last) return score;
  return hn::Add(score, seen.last - key >= lanes ? load(seen.bias + key)
                                                 : Partial{seen.last - key}.load(seen.bias + key));
}

/// Turns one query's products with the keys from `first` to `last` of the block into weights.
template <bool narrow>
HWY_INLINE void weigh(const BlockAttention& job, const SeenKeys& seen, int64_t first, int64_t last,
                      float* scores, float* tail) {
  const float* scales = job.head + 2 * job.layout.part_floats();
  const auto in_block = [&](int64_t key) { return std::clamp<int64_t>(key - job.first_key, 0, block); };
  const int64_t from = in_block(seen.first), to = in_block(seen.last);
  // Finite, so that a hidden key's distance from it is minus infinity and not NaN.
  Vec peak = splat(std::numeric_limits<float>::lowest());
  for (int64_t i = first; i < last; i += lanes) {
    Vec score = score_of(job, seen, narrow ? hn::Mul(load(scores + i), load(scales + i)) : load(scores + i),
                         job.first_key + i);
    if (i < from || i + lanes > to) {
      const Vec keys = hn::Iota(tag, static_cast<float>(i));
      const auto is_seen =
          hn::And(hn::Ge(keys, splat(static_cast<float>(from))), hn::Lt(keys, splat(static_cast<float>(to))));
      score = hn::IfThenElse(is_seen, score, splat(-std::numeric_limits<float>::infinity()));
    }
    store(score, scores + i);
    peak = hn::Max(peak, score);
  }
  peak = hn::MaxOfLanes(tag, peak);
  Vec total = zero();
#pragma GCC unroll 4
  for (int64_t i = first; i < last; i += lanes) {
    const Vec weight = exp_scaled(hn::Sub(load(scores + i), peak), 0);
    store(narrow ? hn::Mul(weight, load(scales + block + i)) : weight, scores + i);
    total = hn::Add(total, weight);
  }
  tail[0] = hn::GetLane(peak);
  tail[1] = hn::GetLane(hn::SumOfLanes(tag, total));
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
  const int64_t start = first / panel_keys * panel_keys;

  alignas(64) float scores[rows * block];
  for (int64_t key = start; key < last; key += panel_keys) {
    fill_tile<rows>(scores + key, block, lanes, [&](auto& sums) PLAIT_LAMBDA {
      const float* keys = job.head + key * half * step / lanes;
      for (const float *query = job.queries, *end = query + rows * half * 2; query < end;
           query += 2 * rows, keys += 2 * step) {
        for (int64_t i = 0; i < 2 * step; i += 16) __builtin_prefetch(keys + fetch_floats + i);
        PLAIT_UNROLL
        for (int which = 0; which < 2; ++which)
          add_products(sums, query + which * rows, 1, pair_element<narrow>(keys, which),
                       pair_element<narrow>(keys + step, which));
      }
    });
  }
  for (int r = 0; r < rows; ++r)
    weigh<narrow>(job, job.seen[r], start, last, scores + r * block, job.sums + r * stride + 2 * half);
  for (int64_t pair = 0; pair < half; pair += lanes) {
    fill_tile<rows>(job.sums + pair, stride, half, [&](auto& sums) PLAIT_LAMBDA {
      const float* values = job.head + job.layout.part_floats() + (pair / lanes * block + first) * step;
#pragma GCC unroll 2
      for (const float *weights = scores + first, *end = scores + last; weights < end;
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
