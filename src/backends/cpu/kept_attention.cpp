// Attention to a cache that a State keeps in rows. The kernels are those of DotProductAttention; they are set
// up in each run, for the length that the sample has then.
#include "ops/nn/kept_attention.hpp"

#include "backends/common/kept_caches.hpp"
#include "backends/cpu/product.hpp"
#include "base/checked.hpp"
#include "base/memory.hpp"
#include "kernels/attention/attention.hpp"
#include "kernels/attention/thin_attention.hpp"
#include "kernels/attention/windowed_attention.hpp"
#include "ops/support/walk.hpp"

namespace plait::cpu {
namespace {

/// Enough for one token's scores over thousands of keys, so that decoding seldom has to double it.
constexpr size_t least_scratch = size_t{256} << 10;

class KeptAttentionStep {
 public:
  KeptAttentionStep(Lowering& lowering, const kernels::Machine& machine, const KeptAttention& op)
      : machine_(machine.with_threads(lowering.threads())),
        op_(op),
        queries_(with_whole_rows(lowering, KeptAttention::queries)),
        new_keys_(with_whole_rows(lowering, KeptAttention::new_keys)),
        new_values_(with_whole_rows(lowering, KeptAttention::new_values)),
        // Heads lie side by side, so that the transpose and reshape that merge them move nothing.
        out_(lowering.output(0, {0, 2, 1, 3}, Spacing::rows)) {}

  void run(const Frame& frame) const {
    const std::span<const KeptSample> samples = frame.caches->in_rows;
    require(std::ssize(samples) == out_.shape[0], "it has {} samples, but the state has {}", out_.shape[0],
            samples.size());
    for (int64_t index = 0; index < out_.shape[0]; ++index) {
      const KeptSample& sample = samples[index];
      require(sample.length - sample.past == new_keys_.shape[2], "it has {} new keys for {} new tokens",
              new_keys_.shape[2], sample.length - sample.past);
      append(of_sample(frame, new_keys_, index), new_keys_.strides, op_.keys, sample);
      append(of_sample(frame, new_values_, index), new_values_.strides, op_.values, sample);
      attend(frame, index, sample);
    }
  }

 private:
  static float* of_sample(const Frame& frame, const Place& place, int64_t index) {
    return frame.at(place.address) + index * place.strides[0];
  }

  static void append(const float* fresh, const Strides& strides, const CachePart& part,
                     const KeptSample& sample) {
    for (int64_t head = 0; head < part.heads; ++head) {
      float* const rows = sample.rows + part.start(head, sample.capacity);
      for (int64_t token = sample.past; token < sample.length; ++token) {
        std::copy_n(fresh + head * strides[1] + (token - sample.past) * strides[2], part.size,
                    rows + token * part.size);
      }
    }
  }

  /// The sample's element of a list that may have one for all.
  static const int64_t* entry_of(std::optional<size_t> list, const KeptSample& sample) {
    if (!list) return nullptr;
    const TensorView& entries = sample.tensors[*list];
    return entries.as<int64_t>() + sample.index % entries.size();
  }

  kernels::AttentionLayout layout_for(const KeptSample& sample, const Strides& mask_strides) const {
    const DotProductAttention& attention = op_.attention;
    const int64_t depth = op_.keys.size, width = op_.values.size, members = out_.shape[1] / op_.keys.heads;
    kernels::AttentionLayout layout{.queries = out_.shape[2],
                                    .keys = {nullptr, depth, sample.length, 1, depth},
                                    .values = {nullptr, sample.length, width, width, 1},
                                    .query_stride = out_.shape[2] > 1 ? queries_.strides[2] : 0,
                                    .mask_stride = mask_strides[2],
                                    .out_stride = out_.strides[2],
                                    .scale = attention.scale,
                                    .cap = attention.cap,
                                    .nan_to_zero = attention.nan_to_zero,
                                    .fill = attention.fill};
    if (op_.starts) {
      constexpr int64_t unbounded = kernels::AttentionLayout::Window::unbounded;
      layout.window = {std::min(attention.window.before.value_or(unbounded), unbounded),
                       std::min(attention.window.after.value_or(unbounded), unbounded)};
    }
    layout.groups.add(op_.keys.heads,
                      {members * queries_.strides[1], sample.capacity * depth, sample.capacity * width,
                       members * mask_strides[1], members * out_.strides[1], 0, 0});
    layout.groups.add(members, {queries_.strides[1], 0, 0, mask_strides[1], out_.strides[1], 0, 0});
    layout.find_members();
    return layout;
  }

  void attend(const Frame& frame, int64_t index, const KeptSample& sample) const {
    const TensorView mask = op_.mask ? sample.tensors[*op_.mask] : TensorView();
    const Strides mask_strides = stretched(mask.shape, out_.shape);
    const kernels::AttentionLayout layout = layout_for(sample, mask_strides);
    const kernels::AttentionTensors tensors{
        of_sample(frame, queries_, index),
        sample.rows + op_.keys.start(0, sample.capacity),
        sample.rows + op_.values.start(0, sample.capacity),
        mask ? mask.as<float>() + sample.index * mask_strides[0] : nullptr,
        of_sample(frame, out_, index),
        entry_of(op_.starts, sample),
        entry_of(op_.ends, sample)};
    const auto run_kernel = [&](const auto& kernel) {
      const auto bytes = static_cast<int64_t>(kernel.scratch_bytes());
      const size_t stride = round_up(bytes, memory_alignment),
                   all = checked_multiply(static_cast<int64_t>(stride), frame.parallel.threads());
      std::byte* const scratch = frame.caches->scratch->hold(std::bit_ceil(std::max(all, least_scratch)));
      kernel.run({frame.parallel.team, scratch, stride}, tensors);
    };
    if (kernels::ThinAttention::takes(layout)) {
      run_kernel(kernels::ThinAttention(machine_, layout));
    } else if (layout.window) {
      run_kernel(kernels::WindowedAttention(machine_, layout));
    } else {
      run_kernel(kernels::Attention(machine_, layout));
    }
  }

  kernels::Machine machine_;
  const KeptAttention& op_;
  Place queries_, new_keys_, new_values_, out_;
};

}  // namespace

KernelPtr compile_kept_attention(const Node& node, const Context& context) {
  const auto* op = node.op->as<KeptAttention>();
  if (op == nullptr) return nullptr;
  return make_kernel([machine = context.machine, op](Lowering& lowering) {
    lowering.emit(
        "attention.kept", 0,
        [step = KeptAttentionStep(lowering, machine, *op)](const Frame& frame) { step.run(frame); });
    return true;
  });
}

}  // namespace plait::cpu
