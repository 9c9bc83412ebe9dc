// Attention over a key-value cache: a State's, or else one that each run lays out in its arena.
#include "ops/nn/cached_attention.hpp"

#include <bit>

#include "backends/common/kept_caches.hpp"
#include "backends/gpu/backend.hpp"
#include "base/checked.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

static_assert(parameters::cache_block == kernels::CacheLayout::block);

/// A CachedAttention for one signature. Only a run knows whether it has a State, so it makes its launches
/// then.
class CacheStep {
 public:
  struct Routines {
    Routine append, attend;
    const Node& node;
    std::string culprit;
    bool has_addresses;
  };

  CacheStep(Lowering& lowering, const Routines& routines)
      : routines_(routines),
        lasts_(dense_input(lowering, Op::lasts)),
        queries_(lowering.input(Op::queries)),
        out_(dense_output(lowering, Op::result)) {
    const Op& op = *routines.node.op->as<Op>();
    const Shape shape = out_.shape;
    for (const size_t i : {0, 1}) {
      fresh_[i] = lowering.input(Op::keys + i);
      past_[i] = optional_input(lowering, Op::past_keys + i);
      present_[i] = dense_output(lowering, Op::present_keys + i);
      copy_steps(fresh_[i], append_.fresh_steps[i]);
      copy_steps(past_[i], append_.past_steps[i]);
    }
    const int64_t shared = fresh_[0].shape[2], past_length = past_[0].address ? past_[0].shape[2] : 0;
    const int64_t most = lowering.facts()[Op::length]->known_integers().value()[0];
    const int64_t block_floats = 2 * shared * parameters::cache_block * shape[3];
    cached_ = {.steps = narrow(shape[1]),
               .heads = narrow(shape[2]),
               .shared_heads = narrow(shared),
               .size = narrow(shape[3]),
               .last_bytes = narrow(size_of(lasts_.type)),
               .most = narrow(most),
               .past_length = narrow(past_length),
               .is_causal = op.is_causal ? 1 : 0,
               .window = narrow(std::min<int64_t>(op.window, 1 << 30)),
               .evicts = op.evicts_from(past_length) ? 1 : 0,
               .element = element_of(DataType::float32),
               .block_bytes = narrow(block_floats * sizeof(float))};
    append_.present_length = narrow(present_[0].shape[2]);
    own_cache_ = lowering.temporary(
        DataType::float32, {shape[0], ceil_div(most, parameters::cache_block) * block_floats}, {0, 1});

    if (lowering.has(Op::bias))
      bias_ = lowering.input(Op::bias).broadcast_to({shape[0], shape[2], shape[1], most});
    if (lowering.has(Op::sinks)) sinks_ = dense_input(lowering, Op::sinks);
    // The groups are small, so a compute unit takes several. The batch does not count, so that a token's bits
    // do not depend on how many share its run.
    const int64_t tiles = routines.attend.vectors_in(shape[1] * shape[2] / shared);
    const int64_t parts = 8 * routines.attend.compute_units() / std::max<int64_t>(shared * tiles, 1);
    attend_ = {.scale = op.scale_for(shape[3]),
               .cap = op.cap,
               .tiles = narrow(tiles),
               .parts = narrow(std::clamp<int64_t>(parts, 1, 64))};
    copy_steps(queries_, attend_.query_steps);
    copy_steps(bias_, attend_.bias_steps);
    if (attend_.parts == 1) return;
    const Shape sums{std::min<int64_t>(shape[0], parameters::most_caches), shared * tiles * attend_.parts,
                     shape[3] + 2, routines.attend.variant().width};
    parts_ = lowering.temporary(DataType::float32, sums, row_major(4));
  }

  /// As if every query saw so many keys.
  double flops(int64_t keys) const {
    return 4 * static_cast<double>(out_.size()) * static_cast<double>(keys);
  }
  double flops() const { return flops(cached_.most); }

  void operator()(const Frame& frame) const {
    const int64_t batch = out_.shape[0];
    // One launch reaches several States' memory only by the distances between their addresses.
    const int64_t together = frame.caches == nullptr || routines_.has_addresses ? parameters::most_caches : 1;
    for (int64_t first = 0; first < batch; first += together)
      launch(frame, first, std::min(together, batch - first));
  }

 private:
  using Op = CachedAttention;

  DevicePointer cache_of(const Frame& frame, int64_t sample) const {
    if (frame.caches == nullptr) return frame.on_device(own_cache_.sliced(0, sample, 1).address);
    return {frame.caches->samples[sample].blocks,
            frame.caches->plan->offsets.at(&routines_.node) * sizeof(float)};
  }

  parameters::Cached describe(const Frame& frame, int64_t first, int64_t count) const {
    parameters::Cached cached = cached_;
    cached.first_sample = narrow(first), cached.samples = narrow(count);
    const auto address = [&](int64_t sample) {
      const DevicePointer cache = cache_of(frame, sample);
      return std::bit_cast<uint64_t>(cache.handle) + cache.offset;
    };
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t distance = address(first + i) - address(first);
      cached.starts[i][0] = distance, cached.starts[i][1] = distance >> 32;
    }
    if (frame.caches == nullptr) return cached;
    const auto samples = frame.caches->samples.subspan(first, count);
    cached.most = cached.past_length = narrow(std::ranges::max(samples, {}, &SampleCache::capacity).capacity);
    cached.evicts = 0;
    cached.element = element_of(frame.caches->plan->device_type);
    cached.block_bytes = narrow(frame.caches->plan->block_floats * sizeof(float));
    return cached;
  }

  void launch(const Frame& frame, int64_t first, int64_t count) const {
    const bool is_kept = frame.caches != nullptr;
    const parameters::Cached cached = describe(frame, first, count);
    const DevicePointer cache = cache_of(frame, first);
    const std::string* culprit = &routines_.culprit;

    parameters::CacheTokens append = append_;
    append.cached = cached;
    append.slots = is_kept ? cached.steps : std::max(cached.most, append.present_length);
    append.units = narrow(checked_multiply(count * cached.shared_heads, int64_t{append.slots} * cached.size));
    routines_.append.step(append, routines_.append.groups_for(append.units),
                          {lasts_, cache, fresh_[0], fresh_[1], past_[0], past_[1],
                           is_kept ? Operand() : present_[0], is_kept ? Operand() : present_[1]},
                          culprit)(frame);

    parameters::AttendToCache attend = attend_;
    attend.cached = cached;
    const auto launch_stage = [&](int stage, int64_t parts, double work) {
      attend.stage = stage;
      routines_.attend.step(attend, narrow(count * cached.shared_heads * attend.tiles * parts),
                            {lasts_, cache, queries_, bias_, sinks_, parts_, out_}, culprit, work)(frame);
    };
    // Each key that is read serves only a vector of queries, which is a few times slower than a product.
    const double work =
        4 * flops(cached.most) * static_cast<double>(count) / static_cast<double>(out_.shape[0]);
    launch_stage(attend.parts > 1 ? parameters::sum_parts : parameters::sum_whole, attend.parts, work);
    if (attend.parts > 1) launch_stage(parameters::add_parts, 1, 0);
  }

  const Routines& routines_;
  Place lasts_, queries_, out_, fresh_[2], past_[2], present_[2], bias_, sinks_, own_cache_, parts_;
  parameters::Cached cached_{};
  parameters::CacheTokens append_{};
  parameters::AttendToCache attend_{};
};

}  // namespace

KernelPtr compile_cached_attention(const Node& node, const Context& context) {
  if (node.op->as<CachedAttention>() == nullptr) return nullptr;
  CacheStep::Routines routines{Routine(context, Source::cache_tokens),
                               Routine(context, Source::attend_to_cache), node, node.label(),
                               context.device.attributes().has_addresses};
  return make_kernel([routines = std::move(routines)](Lowering& lowering) {
    const CacheStep step(lowering, routines);
    lowering.emit("attention.cached", step.flops(), step);
    return true;
  });
}

}  // namespace plait::gpu
