#include "backends/gpu/ops/weights.hpp"

#include <bit>
#include <cstring>

#include "base/rounding.hpp"
#include "ops/support/elements.hpp"

namespace plait::gpu {
namespace {

constexpr int64_t word_bytes = 4;

PackedWeights zeroed_panels(int64_t count, parameters::Panels panels) {
  const size_t bytes = narrow(count * panels.words) * word_bytes;
  PackedWeights packed{Memory::lasting(bytes), bytes, panels};
  std::memset(packed.words.data(), 0, bytes);
  return packed;
}

template <int64_t bytes>
PackedWeights pack_elements(const Weights& weights, int64_t panel) {
  constexpr int64_t word_steps = word_bytes / bytes;
  const int64_t depth = weights.taps * weights.channels, words = ceil_div(depth, word_steps) * panel;
  PackedWeights packed = zeroed_panels(weights.matrices * ceil_div(weights.columns, panel), {narrow(words)});
  std::byte* to = packed.words.data();
  const auto* from = static_cast<const std::byte*>(weights.tensor.data());
  for (int64_t matrix = 0; matrix < weights.matrices; ++matrix, from += depth * weights.columns * bytes) {
    for (int64_t first = 0; first < weights.columns; first += panel, to += words * word_bytes) {
      const int64_t count = std::min(panel, weights.columns - first);
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t start = k / weights.channels + k % weights.channels * weights.channel_step;
        std::byte* row = to + k / word_steps * panel * word_bytes + k % word_steps * bytes;
        for (int64_t i = 0; i < count; ++i)
          std::memcpy(row + i * word_bytes, from + (start + (first + i) * weights.column_step) * bytes,
                      bytes);
      }
    }
  }
  return packed;
}

/// Fills `narrowed`, unless that would change a number.
bool narrows_exactly(const TensorView& floats, const TensorView& narrowed) {
  WideBlock<double> before, after;
  for (int64_t first = 0; first < floats.size(); first += block_size) {
    const Line part = Line{0, 1, floats.size()}.block(first);
    load(floats, part, before.data());
    store(narrowed, part, before.data());
    load(narrowed, part, after.data());
    if (!std::equal(before.begin(), before.begin() + part.count, after.begin())) return false;
  }
  return true;
}

}  // namespace

PackedWeights pack_matrices(const Weights& weights, int64_t panel) {
  return weights.tensor.type() == DataType::float32 ? pack_elements<4>(weights, panel)
                                                    : pack_elements<2>(weights, panel);
}

PackedWeights pack_blocks(const BlockWeights& weights, int64_t panel) {
  const MatMulBlocks& op = weights.op;
  const int64_t blocks = op.blocks(), rows = blocks * op.format.bytes_for(op.format.block) / word_bytes;
  const parameters::Panels panels{.words = narrow((rows + (weights.zeros ? 2 : 1) * blocks) * panel),
                                  .scales = narrow(rows * panel),
                                  .zeros = weights.zeros ? narrow((rows + blocks) * panel) : 0,
                                  .block_shift = std::countr_zero(static_cast<uint64_t>(op.format.block))};
  PackedWeights packed = zeroed_panels(ceil_div(op.columns, panel), panels);
  for (int64_t column = 0; column < op.columns; ++column) {
    float* to = packed.words.as<float>() + column / panel * panels.words + column % panel;
    const auto copy_words = [&](const Tensor& source, int64_t count, int64_t start) {
      const auto* from = static_cast<const std::byte*>(source.data()) + column * count * word_bytes;
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(to + start + i * panel, from + i * word_bytes, word_bytes);
    };
    copy_words(weights.levels, rows, 0);
    copy_words(weights.scales, blocks, panels.scales);
    if (weights.zeros.type() == DataType::float32) copy_words(weights.zeros, blocks, panels.zeros);
    if (weights.zeros.type() != DataType::uint8) continue;
    const uint8_t* zeros = weights.zeros.values<uint8_t>().data() + column * op.format.bytes_for(blocks);
    for (int64_t i = 0; i < blocks; ++i)
      to[panels.zeros + i * panel] = static_cast<float>(op.format.at(zeros, i));
  }
  return packed;
}

Tensor narrowest(const Tensor& weights, const Variant& variant) {
  // Fewer are not worth another program.
  constexpr size_t least = 16384;
  if (variant.side == 1 || weights.type() != DataType::float32 || weights.size() < least) return weights;
  for (const DataType type : {DataType::bfloat16, DataType::float16}) {
    Tensor narrowed(type, weights.shape());
    if (narrows_exactly(view_of(weights), view_of(narrowed))) return narrowed;
  }
  return weights;
}

}  // namespace plait::gpu
