// Attention over a key-value cache, and the rotation of heads before it.
#include "ops/nn/cached_attention.hpp"

#include <cmath>
#include <cstring>

#include "backends/cpu/product.hpp"
#include "kernels/loops.hpp"
#include "ops/nn/rotary.hpp"
#include "ops/support/elements.hpp"

namespace plait::cpu {
namespace {

/// A tensor of rank 4 whose last axis is consecutive, as a step keeps it.
struct HeadsAt {
  HeadsAt() = default;
  explicit HeadsAt(const Place& place)
      : address(place.address), strides{place.strides[0], place.strides[1], place.strides[2]} {}

  /// The rows along the third axis.
  kernels::Rows in(const Frame& frame, int64_t first, int64_t second) const {
    return kernels::Rows{frame.at(address), strides[2]}.at(0, first * strides[0] + second * strides[1]);
  }

  Address address;
  std::array<int64_t, 3> strides{};
};

/// A dense tensor of integers, as a step keeps it.
struct IntegersAt {
  IntegersAt(Lowering& lowering, size_t index) {
    const Place place = lowering.input(index, row_major(lowering.facts()[index]->rank()), Spacing::dense);
    address = place.address;
    type = place.type;
    count = place.size();
  }
  TensorView in(const Frame& frame) const { return {type, {count}, frame.at<std::byte>(address)}; }

  Address address;
  DataType type;
  int64_t count;
};

bool lower_rotary(Lowering& lowering, const kernels::SimdTarget& simd, const Rotary& op) {
  const Shape shape = lowering.output_shape();
  const Place cosines = lowering.input(Rotary::cosines, {0, 1}, Spacing::dense);
  const Address sines = lowering.input(Rotary::sines, {0, 1}, Spacing::dense).address;
  const IntegersAt positions(lowering, Rotary::positions);
  const HeadsAt in(with_whole_rows(lowering, Rotary::x)),
      out(lowering.output(0, row_major(4), Spacing::rows));
  lowering.emit("rotary", 0, [=, &simd, &op](const Frame& frame) {
    const int64_t steps = shape[1], tokens = shape[0] * steps, pairs = cosines.shape[1];
    const TensorView numbers = positions.in(frame);
    const auto angles = [&](int64_t token) {
      return op.position(numbers, token / steps, token % steps, steps, cosines.shape[0]) * pairs;
    };
    // The tasks must not throw.
    for (int64_t token = 0; token < tokens; ++token) angles(token);
    kernels::for_runs(frame.parallel, tokens, shape[2] * shape[3],
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t token = first; token < first + count; ++token) {
                          const int64_t start = angles(token);
                          simd.rotate({{shape[2], shape[3]},
                                       in.in(frame, token / steps, token % steps),
                                       out.in(frame, token / steps, token % steps),
                                       pairs,
                                       frame.at(cosines.address) + start,
                                       frame.at(sines) + start,
                                       op.interleaved});
                        }
                      });
  });
  return true;
}

/// A CachedAttention for one signature. The queries that share a head of keys are counted by step and then by
/// head, and a task takes two vectors of them.
class CacheStep {
 public:
  CacheStep(Lowering& lowering, const kernels::SimdTarget& simd, const CachedAttention& op)
      : simd_(simd), op_(op), lasts_(lowering, Op::lasts), queries_(with_whole_rows(lowering, Op::queries)) {
    const Shape shape = lowering.output_shape(), cache = lowering.output_shape(Op::present_keys);
    batch_ = shape[0], steps_ = shape[1], size_ = shape[3], shared_ = cache[1], sharing_ = shape[2] / shared_,
    capacity_ = cache[2];
    most_ = lowering.facts()[Op::length]->known_integers().value()[0];
    for (const size_t i : {0, 1}) {
      fresh_[i] = HeadsAt(with_whole_rows(lowering, Op::keys + i));
      if (lowering.has(Op::past_keys)) past_[i] = HeadsAt(with_whole_rows(lowering, Op::past_keys + i));
    }
    if (lowering.has(Op::past_keys)) past_length_ = lowering.facts()[Op::past_keys]->shape[2].value();
    if (lowering.has(Op::bias))
      bias_ = HeadsAt(with_whole_rows(lowering, Op::bias).broadcast_to({batch_, shape[2], steps_, most_}));
    if (lowering.has(Op::sinks)) sinks_ = lowering.input(Op::sinks, {0}, Spacing::dense).address;
    results_ = HeadsAt(lowering.output(Op::result, row_major(4), Spacing::dense));
    for (const size_t i : {0, 1})
      present_[i] = HeadsAt(lowering.output(Op::present_keys + i, row_major(4), Spacing::dense));
  }

  /// As if every query saw every key.
  double flops() const {
    return 4.0 * static_cast<double>(batch_ * steps_ * shared_ * sharing_) *
           static_cast<double>(size_ * most_);
  }
  size_t scratch_bytes() const {
    return (2 * size_ + kernels::QueryPanel::spare_rows + kernels::QueryPanel::key_block) * width() *
           sizeof(float);
  }

  void run(const Frame& frame) const {
    // The tasks must not throw.
    for (int64_t sample = 0; sample < batch_; ++sample) extent(frame, sample);
    const int64_t heads = batch_ * shared_, panels = ceil_div(steps_ * sharing_, width());
    kernels::for_runs(frame.parallel, 2 * heads, capacity_ * size_,
                      [&](int64_t first, int64_t count, std::byte*) {
                        for (int64_t i = first; i < first + count; ++i)
                          append(frame, i % 2, i / 2 / shared_, i / 2 % shared_);
                      });
    // A head's later panels see more keys. Taking its first and last in turn gives each thread's share the
    // same work.
    frame.parallel.for_each(heads * panels, [&](int64_t task, std::byte* scratch) {
      const int64_t head = task / panels, turn = task % panels;
      attend(frame, head / shared_, head % shared_,
             (turn % 2 == 0 ? panels - 1 - turn / 2 : turn / 2) * width(), reinterpret_cast<float*>(scratch));
    });
  }

 private:
  using Op = CachedAttention;

  int64_t width() const { return 2 * simd_.lanes; }
  Op::Extent extent(const Frame& frame, int64_t sample) const {
    return Op::extent(read<int64_t>(lasts_.in(frame), sample), steps_, past_length_, most_);
  }

  /// `kind` is 0 for the keys and 1 for the values.
  void append(const Frame& frame, int64_t kind, int64_t sample, int64_t head) const {
    const int64_t kept = extent(frame, sample).past;
    const kernels::Rows cache = present_[kind].in(frame, sample, head);
    if (kept > 0) simd_.activate({}, {kept, size_}, past_[kind].in(frame, sample, head), cache);
    for (int64_t step = 0; step < steps_; ++step)
      std::copy_n(fresh_[kind].in(frame, sample, step).at(head).data, size_, cache.at(kept + step).data);
    std::fill_n(cache.data + (kept + steps_) * size_, (capacity_ - kept - steps_) * size_, 0.0F);
  }

  void attend(const Frame& frame, int64_t sample, int64_t head, int64_t first, float* scratch) const {
    const ScopedFloatMode flushing(flushing_float_mode);
    const Op::Extent keys = extent(frame, sample);
    const int64_t wide = width();
    kernels::QueryPanel panel{.count = std::min(wide, steps_ * sharing_ - first),
                              .size = size_,
                              .queries = scratch,
                              .keys = present_[0].in(frame, sample, head),
                              .values = present_[1].in(frame, sample, head),
                              .scale = op_.scale_for(size_),
                              .cap = op_.cap,
                              .scores = scratch + size_ * wide,
                              .results = scratch + (size_ + kernels::QueryPanel::key_block) * wide};
    const auto step_of = [&](int64_t lane) { return (first + lane) / sharing_; };
    const auto head_of = [&](int64_t lane) { return head * sharing_ + (first + lane) % sharing_; };
    if (panel.count < wide) std::fill_n(panel.queries, size_ * wide, 0.0F);
    for (int64_t lane = 0; lane < wide; ++lane) {
      // The spare lanes go with the last query.
      const int64_t step = step_of(std::min(lane, panel.count - 1)),
                    own = head_of(std::min(lane, panel.count - 1));
      const Op::Range seen = op_.visible(keys, step);
      panel.first[lane] = static_cast<int32_t>(seen.first);
      panel.last[lane] = static_cast<int32_t>(seen.last);
      panel.sinks[lane] = sinks_ ? frame.at(sinks_)[own] : -INFINITY;
      panel.biases[lane] = bias_.in(frame, sample, own).at(step).data;
      const float* query = queries_.in(frame, sample, step).at(own).data;
      for (int64_t i = 0; lane < panel.count && i < size_; ++i) panel.queries[i * wide + lane] = query[i];
    }
    simd_.attend(panel);
    for (int64_t lane = 0; lane < panel.count; ++lane) {
      float* const out = results_.in(frame, sample, step_of(lane)).at(head_of(lane)).data;
      for (int64_t i = 0; i < size_; ++i) out[i] = panel.results[i * wide + lane];
    }
  }

  const kernels::SimdTarget& simd_;
  const CachedAttention& op_;
  IntegersAt lasts_;
  HeadsAt queries_, fresh_[2], past_[2], bias_, results_, present_[2];
  Address sinks_;
  int64_t batch_, steps_, size_;
  int64_t shared_, sharing_;  // the heads of keys, and the heads of queries for each
  int64_t capacity_, most_, past_length_ = 0;
};

}  // namespace

KernelPtr compile_cached_attention(const Node& node, const Context& context) {
  const kernels::SimdTarget& simd = *context.machine.simd;
  if (const auto* op = node.op->as<Rotary>())
    return make_kernel([&simd, op](Lowering& lowering) { return lower_rotary(lowering, simd, *op); });
  const auto* op = node.op->as<CachedAttention>();
  if (op == nullptr) return nullptr;
  return make_kernel([&simd, op](Lowering& lowering) {
    // The kernel counts keys in 32 bits.
    if (lowering.output_shape(CachedAttention::present_keys)[2] > INT32_MAX) return false;
    const CacheStep step(lowering, simd, *op);
    lowering.reserve_scratch(step.scratch_bytes());
    lowering.emit("attention.cached", step.flops(), [step](const Frame& frame) { step.run(frame); });
    return true;
  });
}

}  // namespace plait::cpu
