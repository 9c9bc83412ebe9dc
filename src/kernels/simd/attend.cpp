// Attention with an online softmax, and the rotation of heads by position. Scores and results are kept
// transposed, with a query in each lane. So keys and values are read where they lie, and the softmax needs no
// sum across a vector.
#include "kernels/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::kernels::PLAIT_TARGET {
namespace {

constexpr int64_t width = 2 * lanes, key_block = QueryPanel::key_block;
constexpr hn::RebindToSigned<Tag> position_tag;

/// The rows of a tile, which has 12 sums or 8.
constexpr int rows_for(int vectors) { return vectors == 2 ? 6 : QueryPanel::spare_rows; }

/// A factor whose elements are broadcast.
struct Broadcast {
  const float* data;
  int64_t rows, row_step, depth, depth_step;
};

/// out = out * kept + left * panel, or without `kept` only the product. It writes whole tiles of rows.
template <int vectors>
HWY_INLINE void multiply_broadcast(Broadcast left, const float* panel, const Vec* kept, float* out) {
  constexpr int rows = rows_for(vectors);
  for (int64_t top = 0; top < left.rows; top += rows, out += rows * width) {
    Vec sums[rows][vectors];
    const float* from[rows];
    PLAIT_UNROLL
    for (int r = 0; r < rows; ++r) {
      const float* start = left.data + std::min(top + r, left.rows - 1) * left.row_step;
      conceal(start);
      from[r] = start;
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        sums[r][v] = kept != nullptr ? hn::Mul(load(out + r * width + v * lanes), kept[v]) : zero();
    }
    const float* right = panel;
#pragma GCC unroll 2
    for (int64_t k = 0, end = left.depth * left.depth_step; k < end; k += left.depth_step, right += width) {
      conceal(k);
      Vec factors[vectors];
      PLAIT_UNROLL
      for (int v = 0; v < vectors; ++v) factors[v] = load(right + v * lanes);
      PLAIT_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Vec x = splat(from[r][k]);
        PLAIT_UNROLL
        for (int v = 0; v < vectors; ++v) accumulate(sums[r][v], x, factors[v]);
      }
    }
    PLAIT_UNROLL
    for (int i = 0; i < rows * vectors; ++i)
      store(sums[i / vectors][i % vectors], out + i / vectors * width + i % vectors * lanes);
  }
}

/// The softmax of one vector of queries over the keys so far.
class RunningSoftmax {
 public:
  // An implicit one would lack the target's attributes.
  HWY_INLINE RunningSoftmax() : peak_(zero()), total_(zero()) {}

  HWY_INLINE void start(const QueryPanel& job, int64_t lane) {
    const Vec sinks = load(job.sinks + lane);
    // Finite, so that a hidden key's distance from it is minus infinity and not NaN.
    peak_ = at_least(splat(std::numeric_limits<float>::lowest()), sinks);
    total_ = exp_scaled(hn::Sub(sinks, peak_), 0);
  }

  /// Turns the products with some keys into weights. Returns what is kept of the earlier weights.
  HWY_INLINE Vec weigh(const QueryPanel& job, int64_t lane, int64_t first_key, int64_t count) {
    float* const scores = job.scores + lane;
    if (job.cap > 0 || job.biases[0] != nullptr) adjust(job, lane, first_key, count);
    const Vec scale = splat(job.cap > 0 || job.biases[0] != nullptr ? 1 : job.scale);
    const auto first = hn::LoadU(position_tag, job.first + lane),
               last = hn::LoadU(position_tag, job.last + lane);
    const auto at = [&](int64_t i)
                        PLAIT_LAMBDA { return hn::Set(position_tag, static_cast<int32_t>(first_key + i)); };
    const bool sees_all = hn::AllFalse(position_tag, hn::Or(hn::Gt(first, at(0)), hn::Lt(last, at(count))));
    Vec peak = peak_;
    for (int64_t i = 0; i < count; ++i) {
      Vec score = hn::Mul(load(scores + i * width), scale);
      if (!sees_all) {
        const auto is_seen = hn::AndNot(hn::Gt(first, at(i)), hn::Gt(last, at(i)));
        score = hn::IfThenElse(hn::RebindMask(tag, is_seen), score,
                               splat(-std::numeric_limits<float>::infinity()));
      }
      store(score, scores + i * width);
      peak = hn::Max(peak, score);
    }
    Vec sum = zero();
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const Vec weight = exp_scaled(hn::Sub(load(scores + i * width), peak), 0);
      store(weight, scores + i * width);
      sum = hn::Add(sum, weight);
    }
    const Vec kept = exp_scaled(hn::Sub(peak_, peak), 0);
    total_ = hn::MulAdd(total_, kept, sum);
    peak_ = peak;
    return kept;
  }

  /// A query that has seen nothing gives zeros.
  HWY_INLINE Vec share() const {
    return hn::IfThenZeroElse(hn::Eq(total_, zero()), hn::Div(splat(1), total_));
  }

 private:
  /// Applies the scale, the cap and the bias.
  static void adjust(const QueryPanel& job, int64_t lane, int64_t first_key, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      float* const scores = job.scores + i * width + lane;
      const Vec score = hn::Mul(load(scores), splat(job.scale));
      store(job.cap > 0 ? hn::Mul(tanh(hn::Div(score, splat(job.cap))), splat(job.cap)) : score, scores);
      for (int64_t j = 0; job.biases[0] != nullptr && j < lanes; ++j)
        scores[j] += job.biases[lane + j][first_key + i];
    }
  }

  Vec peak_, total_;
};

template <int vectors>
void attend_vectors(const QueryPanel& job) {
  const int64_t size = job.size;
  RunningSoftmax softmaxes[vectors];
  for (int v = 0; v < vectors; ++v) softmaxes[v].start(job, v * lanes);
  std::fill_n(job.results, (size + QueryPanel::spare_rows) * width, 0.0F);
  const int64_t end = *std::max_element(job.last, job.last + job.count);
  for (int64_t key = *std::min_element(job.first, job.first + job.count); key < end;) {
    const int64_t count = std::min(end, (key / key_block + 1) * key_block) - key;
    checkpoint(count * size);
    multiply_broadcast<vectors>({job.keys.at(key).data, count, job.keys.stride, size, 1}, job.queries,
                                nullptr, job.scores);
    Vec kept[vectors];
    for (int v = 0; v < vectors; ++v) kept[v] = softmaxes[v].weigh(job, v * lanes, key, count);
    multiply_broadcast<vectors>({job.values.at(key).data, size, 1, count, job.values.stride}, job.scores,
                                kept, job.results);
    key += count;
  }
  for (int v = 0; v < vectors; ++v) {
    const Vec share = softmaxes[v].share();
    for (float* at = job.results + v * lanes; at < job.results + size * width; at += width)
      store(hn::Mul(load(at), share), at);
  }
}

}  // namespace

void attend(const QueryPanel& job) { job.count > lanes ? attend_vectors<2>(job) : attend_vectors<1>(job); }

void rotate(const RotatedHeads& job) {
  const int64_t pairs = job.pairs;
  const float *cosines = job.cosines, *sines = job.sines;
  for (int64_t head = 0; head < job.extent.rows; ++head) {
    const float* in = job.in.at(head).data;
    float* out = job.out.at(head).data;
    if (job.interleaved) {
      for (int64_t i = 0; i < pairs; ++i) {
        const float a = in[2 * i], b = in[2 * i + 1];
        out[2 * i] = a * cosines[i] - b * sines[i];
        out[2 * i + 1] = a * sines[i] + b * cosines[i];
      }
    } else {
      for_vectors(pairs, [&](int64_t i, auto access) PLAIT_LAMBDA {
        const Vec a = access.load(in + i), b = access.load(in + pairs + i);
        const Vec cosine = access.load(cosines + i), sine = access.load(sines + i);
        access.store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), out + i);
        const int64_t second = job.second_angles + i;
        access.store(hn::MulAdd(a, access.load(sines + second), hn::Mul(b, access.load(cosines + second))),
                     out + pairs + i);
      });
    }
    std::copy(in + 2 * pairs, in + job.extent.columns, out + 2 * pairs);
  }
}

}  // namespace plait::kernels::PLAIT_TARGET
HWY_AFTER_NAMESPACE();
