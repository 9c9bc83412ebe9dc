// Attention over a key-value cache.
#include "ops/nn/cached_attention.hpp"

#include <cmath>

#include "backends/common/kept_caches.hpp"
#include "backends/cpu/head_places.hpp"
#include "kernels/loops.hpp"
#include "ops/support/elements.hpp"

namespace plait::cpu {
namespace {

/// A CachedAttention for one signature. The queries that share a head of keys are counted by step and then by
/// head. Without a State, it first lays the whole cache out in blocks of its own.
class CacheStep {
 public:
  CacheStep(Lowering& lowering, const kernels::SimdTarget& simd, const Node& node)
      : simd_(simd),
        node_(node),
        op_(*node.op->as<Op>()),
        lasts_(lowering, Op::lasts),
        queries_(with_whole_rows(lowering, Op::queries)) {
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
    const kernels::CacheLayout layout{size_};
    const Shape blocks{batch_, ceil_div(most_, block), shared_,
                       sharing_ * layout.sums_floats() + layout.head_floats()};
    own_blocks_ = lowering.temporary(DataType::float32, blocks, row_major(4)).address;
    lowering.reserve_scratch(2 * (task_queries + tile) * layout.sums_floats() * sizeof(float));
  }

  /// As if every query saw every key.
  double flops() const {
    return 4.0 * static_cast<double>(batch_ * steps_ * shared_ * sharing_) *
           static_cast<double>(size_ * most_);
  }

  void run(const Frame& frame) const {
    const Run run = start(frame);
    const int64_t heads = batch_ * shared_;
    if (frame.caches == nullptr) {
      kernels::for_runs(frame.parallel, 2 * heads, capacity_ * size_,
                        [&](int64_t first, int64_t count, std::byte*) {
                          for (int64_t i = first; i < first + count; ++i)
                            fill_present(head_of(run, i / 2), i % 2);
                        });
    }
    if (steps_ == 1 && sharing_ <= task_queries) return decode(run);
    for_blocks(run, [&](const Head& head, int64_t index, float*) { append(head, index); });
    // A head's later queries see more keys. Taking its first and last in turn gives each thread the same
    // work.
    const int64_t tasks = ceil_div(steps_ * sharing_, task_queries);
    frame.parallel.for_each(heads * tasks, [&](int64_t task, std::byte* scratch) {
      const int64_t turn = task % tasks;
      attend(head_of(run, task / tasks), (turn % 2 == 0 ? tasks - 1 - turn / 2 : turn / 2) * task_queries,
             reinterpret_cast<float*>(scratch));
    });
  }

 private:
  using Op = CachedAttention;
  static constexpr int64_t block = kernels::CacheLayout::block, tile = kernels::CacheLayout::tile_queries;
  /// So many queries use each block while it is in the processor's cache.
  static constexpr int64_t task_queries = 8 * tile;

  struct Run {
    const Frame& frame;
    kernels::CacheLayout layout;
    int64_t offset = 0, block_floats = 0;
    int64_t first_block = INT64_MAX,
            last_block = 0;  ///< those that any sample writes to, or that its one token sees
  };

  /// One head of keys of one sample.
  struct Head {
    float* in_block(int64_t index) const {
      return blocks + index * run.block_floats + run.offset + number * run.layout.head_floats();
    }

    const Run& run;
    int64_t sample, number;
    Op::Extent keys;
    float* blocks;
  };

  /// Some queries of a head, as the kernel takes them.
  struct Queries {
    int64_t first, count;
    float* elements;
    kernels::SeenKeys seen[task_queries];
  };

  /// It checks every sample's length, since the tasks must not throw.
  Run start(const Frame& frame) const {
    const CachePlan* kept = frame.caches != nullptr ? frame.caches->plan : nullptr;
    Run run{frame, {size_, kept != nullptr && kept->is_narrow}};
    run.offset = kept != nullptr ? kept->offsets.at(&node_) : shared_ * sharing_ * run.layout.sums_floats();
    run.block_floats = kept != nullptr ? kept->block_floats : run.offset + shared_ * run.layout.head_floats();
    for (int64_t sample = 0; sample < batch_; ++sample) {
      const Op::Extent keys = head_of(run, sample * shared_).keys;
      const int64_t first = steps_ == 1 || kept == nullptr ? op_.visible(keys, 0).first : keys.past;
      run.first_block = std::min(run.first_block, first / block);
      run.last_block = std::max(run.last_block, ceil_div(keys.all, block));
    }
    return run;
  }

  Head head_of(const Run& run, int64_t index) const {
    const int64_t sample = index / shared_, last = read<int64_t>(lasts_.in(run.frame), sample);
    if (run.frame.caches == nullptr) {
      return {run, sample, index % shared_, op_.extent(last, steps_, past_length_, most_),
              run.frame.at(own_blocks_) + sample * ceil_div(most_, block) * run.block_floats};
    }
    const SampleCache& cache = run.frame.caches->samples[sample];
    return {run, sample, index % shared_, op_.extent(last, steps_, cache.capacity, cache.capacity),
            static_cast<float*>(cache.blocks)};
  }

  /// Calls `body(head, block, scratch)` for the run's blocks that a head has.
  template <class Body>
  void for_blocks(const Run& run, const Body& body) const {
    const int64_t blocks = std::max<int64_t>(run.last_block - run.first_block, 0);
    run.frame.parallel.for_each(batch_ * shared_ * blocks, [&](int64_t task, std::byte* scratch) {
      const ScopedFloatMode flushing(flushing_float_mode);
      // In the order of the memory.
      const Head head = head_of(run, task / shared_ / blocks * shared_ + task % shared_);
      const int64_t index = run.first_block + task / shared_ % blocks;
      if (index * block < head.keys.all) body(head, index, reinterpret_cast<float*>(scratch));
    });
  }

  /// `kind` is 0 for a key and 1 for a value.
  const float* token(const Head& head, int64_t kind, int64_t position) const {
    const Frame& frame = head.run.frame;
    const int64_t past = head.keys.past;
    if (position >= past) return fresh_[kind].in(frame, head.sample, position - past).at(head.number).data;
    return past_[kind]
        .in(frame, head.sample, head.number)
        .at(position - op_.first_held(past, past_length_))
        .data;
  }

  void fill_present(const Head& head, int64_t kind) const {
    const Op::Range held = op_.held(head.keys, steps_, past_length_);
    float* const cache = present_[kind].in(head.run.frame, head.sample, head.number).data;
    for (int64_t position = held.first; position < held.last; ++position)
      std::copy_n(token(head, kind, position), size_, cache + (position - held.first) * size_);
    std::fill(cache + (held.last - held.first) * size_, cache + capacity_ * size_, 0.0F);
  }

  void append(const Head& head, int64_t index) const {
    const int64_t first = head.run.frame.caches != nullptr ? head.keys.past : op_.visible(head.keys, 0).first;
    for (int64_t position = std::max(first, index * block);
         position < std::min(head.keys.all, (index + 1) * block); ++position)
      simd_.cache_token(head.run.layout, token(head, 0, position), token(head, 1, position),
                        head.in_block(index), position % block);
  }

  int64_t step_of(int64_t query) const { return query / sharing_; }
  int64_t own_head(const Head& head, int64_t query) const {
    return head.number * sharing_ + query % sharing_;
  }

  Queries gather(const Head& head, int64_t first, float* room) const {
    Queries queries;
    queries.first = first, queries.count = std::min(task_queries, steps_ * sharing_ - first),
    queries.elements = room;
    const int64_t half = head.run.layout.half();
    if (2 * half > size_) std::fill_n(room, queries.count * 2 * half, 0.0F);
    for (int64_t i = 0; i < queries.count; ++i) {
      const int64_t step = step_of(first + i), own = own_head(head, first + i), top = i / tile * tile;
      const Op::Range seen = op_.visible(head.keys, step);
      queries.seen[i] = {seen.first, seen.last, bias_.in(head.run.frame, head.sample, own).at(step).data};
      const float* query = queries_.in(head.run.frame, head.sample, step).at(own).data;
      const int64_t rows = std::min(tile, queries.count - top);
      float* const out = room + top * 2 * half + i - top;
      for (int64_t k = 0; k < std::min(half, size_); ++k) out[2 * k * rows] = query[k];
      for (int64_t k = half; k < size_; ++k) out[(2 * (k - half) + 1) * rows] = query[k];
    }
    return queries;
  }

  /// For the tile of queries from `top`. False if none of them sees the block.
  bool attend_block(const Head& head, const Queries& queries, int64_t top, int64_t index, float* sums) const {
    const int64_t count = std::min(tile, queries.count - top);
    if (queries.seen[top].first >= (index + 1) * block || queries.seen[top + count - 1].last <= index * block)
      return false;
    simd_.attend_block({head.run.layout, head.in_block(index), index * block, count,
                        queries.elements + top * 2 * head.run.layout.half(), queries.seen + top,
                        op_.scale_for(size_), op_.cap, sums});
    return true;
  }

  /// The sums over no keys, or over only the sink.
  void start_sums(const Head& head, int64_t first, int64_t count, float* sums) const {
    const int64_t stride = head.run.layout.sums_floats(), tail = 2 * head.run.layout.half();
    std::fill_n(sums, count * stride, 0.0F);
    for (int64_t i = 0; i < count; ++i) {
      const float sink = sinks_ ? head.run.frame.at(sinks_)[own_head(head, first + i)] : -INFINITY;
      sums[i * stride + tail] = sink == -INFINITY ? std::numeric_limits<float>::lowest() : sink;
      sums[i * stride + tail + 1] = sink == -INFINITY ? 0 : 1;
    }
  }

  /// A query that has seen nothing gives zeros.
  void finish(const Head& head, int64_t first, int64_t count, const float* sums) const {
    for (int64_t query = first; query < first + count; ++query, sums += head.run.layout.sums_floats()) {
      const float total = sums[2 * head.run.layout.half() + 1], share = total == 0 ? 0 : 1 / total;
      float* const out =
          results_.in(head.run.frame, head.sample, step_of(query)).at(own_head(head, query)).data;
      for (int64_t i = 0; i < size_; ++i) out[i] = sums[i] * share;
    }
  }

  void attend(const Head& head, int64_t first, float* scratch) const {
    const ScopedFloatMode flushing(flushing_float_mode);
    const int64_t stride = head.run.layout.sums_floats();
    float *const sums = scratch, *const more = sums + task_queries * stride;
    const Queries queries = gather(head, first, more + tile * stride);
    start_sums(head, first, queries.count, sums);
    for (int64_t index = queries.seen[0].first / block; index * block < queries.seen[queries.count - 1].last;
         ++index) {
      checkpoint(block * size_);
      for (int64_t top = 0; top < queries.count; top += tile) {
        if (attend_block(head, queries, top, index, more))
          simd_.merge_sums(head.run.layout, std::min(tile, queries.count - top), more, sums + top * stride);
      }
    }
    finish(head, first, queries.count, sums);
  }

  /// One token has few queries, so the threads share out the blocks, and leave their sums there.
  void decode(const Run& run) const {
    const int64_t stride = run.layout.sums_floats();
    const auto sums_in = [&](const Head& head, int64_t index) {
      return head.blocks + index * run.block_floats + head.number * sharing_ * stride;
    };
    for_blocks(run, [&](const Head& head, int64_t index, float* scratch) {
      append(head, index);
      const Queries queries = gather(head, 0, scratch);
      for (int64_t top = 0; top < sharing_; top += tile)
        attend_block(head, queries, top, index, sums_in(head, index) + top * stride);
    });
    kernels::for_runs(run.frame.parallel, batch_ * shared_,
                      (run.last_block - run.first_block) * sharing_ * size_,
                      [&](int64_t first, int64_t count, std::byte* scratch) {
                        const ScopedFloatMode flushing(flushing_float_mode);
                        auto* const sums = reinterpret_cast<float*>(scratch);
                        for (int64_t i = first; i < first + count; ++i) {
                          const Head head = head_of(run, i);
                          const Op::Range seen = op_.visible(head.keys, 0);
                          start_sums(head, 0, sharing_, sums);
                          for (int64_t index = seen.first / block; index * block < seen.last; ++index)
                            simd_.merge_sums(run.layout, sharing_, sums_in(head, index), sums);
                          finish(head, 0, sharing_, sums);
                        }
                      });
  }

  const kernels::SimdTarget& simd_;
  const Node& node_;
  const CachedAttention& op_;
  IntegersAt lasts_;
  HeadsAt queries_, fresh_[2], past_[2], bias_, results_, present_[2];
  Address sinks_, own_blocks_;
  int64_t batch_, steps_, size_;
  int64_t shared_, sharing_;  // the heads of keys, and the heads of queries for each
  int64_t capacity_, most_, past_length_ = 0;
};

}  // namespace

KernelPtr compile_cached_attention(const Node& node, const Context& context) {
  if (node.op->as<CachedAttention>() == nullptr) return nullptr;
  return make_kernel([&simd = *context.machine.simd, &node](Lowering& lowering) {
    const CacheStep step(lowering, simd, node);
    lowering.emit("attention.cached", step.flops(), [step](const Frame& frame) { step.run(frame); });
    return true;
  });
}

}  // namespace plait::cpu
