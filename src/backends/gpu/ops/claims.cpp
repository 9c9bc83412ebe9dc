// Which nodes the backend takes. This is settled at load, so that no shape is ever refused in a run.
#include "backends/common/fuse.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/ops/elementwise.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/matmul.hpp"
#include "ops/math/reduce.hpp"
#include "ops/math/unary.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/generate.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/pad.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/attention.hpp"
#include "ops/nn/cached_attention.hpp"
#include "ops/nn/conv.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/pool.hpp"
#include "ops/nn/resize.hpp"
#include "ops/nn/rotary.hpp"
#include "ops/nn/rotary_by_angles.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait::gpu {
namespace {

template <class... Ops>
bool is_any(const Op& op) {
  return (... || (op.as<Ops>() != nullptr));
}

std::string unless(bool holds, std::string_view reason) { return std::string(holds ? "" : reason); }

bool is_image(const Fact& fact) { return fact.ranked && (fact.rank() == 3 || fact.rank() == 4); }

/// It must rule out all that the shared kernel would decline.
std::string objection_to_pad(const Node& node, Pad::Mode mode) {
  const Fact& x = node.input(0)->fact;
  const auto pads = node.input(1)->fact.known_integers();
  if (!pads || std::any_of(pads->begin(), pads->end(), [](int64_t pad) { return pad < 0; }))
    return "it pads only by constant amounts, and does not crop";
  if (mode == Pad::Mode::constant || mode == Pad::Mode::edge) return {};
  const size_t count = pads->size() / 2;
  const Order all = row_major(count);
  const auto axes = node.input(3) != nullptr ? node.input(3)->fact.known_integers()
                                             : std::vector<int64_t>(all.begin(), all.end());
  bool fits = axes && x.ranked;
  for (size_t i = 0; fits && i < count; ++i) {
    const int64_t border = std::max((*pads)[i], (*pads)[count + i]);
    const Dim size = x.dim((*axes)[i]);
    fits = border == 0 || (size.is_constant() && border < size.value());
  }
  return unless(fits, "it reflects and wraps only axes that are known to be longer than their borders");
}

/// Such casts surround a model of float16 or bfloat16, which is computed in float32.
bool is_half_cast(const Node& node) {
  const auto* cast = node.op->as<Cast>();
  if (cast == nullptr) return false;
  const DataType from = node.input(0)->fact.type;
  return (is_half(from) && cast->to == DataType::float32) || (from == DataType::float32 && is_half(cast->to));
}

bool has_constant_statistics(const Node& node) {
  const Fact& x = node.input(0)->fact;
  return x.ranked && x.rank() >= 2 && x.shape[1].is_constant() &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [](const Value* input) { return input->is_constant(); });
}

/// For an operator that has a kernel, if its numbers are float32.
std::optional<std::string> objection_to_attributes(const Node& node) {
  const Op& op = *node.op;
  constexpr std::string_view images = "its windows have one or two spatial axes";
  if (is_any<MatMul, DotProductAttention, RotaryByAngles, Softmax, RmsNorm, GroupNorm>(op)) return "";
  if (is_any<Conv>(op)) return unless(is_image(node.input(1)->fact), images);
  if (is_any<LayerNorm>(op)) return unless(node.outputs.size() == 1, "it does not give the statistics");
  if (is_any<Gemm>(op))
    return unless(node.input(0)->fact.ranked && node.input(1)->fact.ranked, "the factors' ranks are unknown");
  if (is_any<BatchNorm>(op))
    return unless(has_constant_statistics(node),
                  "it needs constant statistics and a fixed number of channels");
  if (const auto* reduce = op.as<Reduce>(); reduce != nullptr && reduce->kind != Reduce::Kind::log_sum_exp)
    return "";
  if (const auto* pool = op.as<Pooling>(); pool != nullptr && pool->kind != Pooling::Kind::lp) {
    if (node.outputs.size() > 1) return "it does not give the indices";
    return unless(pool->global || pool->window.kernel.size() <= 2, images);
  }
  if (const auto* resize = op.as<Resize>()) {
    return unless(resize->mode != Resize::Mode::cubic && !resize->antialias &&
                      resize->coordinates != Resize::Coordinates::tf_crop_and_resize,
                  "it resizes only by the nearest element or linearly, without antialiasing or cropping");
  }
  return std::nullopt;
}

/// For an operator of language models. Their shape rules give all their floats one type, the output's.
std::optional<std::string> objection_to_language(const Node& node) {
  const Op& op = *node.op;
  if (is_any<Rotary, GatherBlocks>(op)) return "";
  if (is_any<MatMulBlocks>(op)) return objection_to_packing_blocks(node);
  if (!is_any<CachedAttention>(op)) return std::nullopt;
  const Fact& queries = node.input(CachedAttention::queries)->fact;
  const Value* past = node.input(CachedAttention::past_keys);
  const auto fits = [](const Fact& fact) {
    return fact.ranked && fact.shape.back().is_constant() &&
           fact.shape.back().value() <= parameters::most_head_size;
  };
  return unless(fits(queries) || (past != nullptr && fits(past->fact)),
                "it needs heads that are known to have at most 512 elements");
}

bool sums_integers(const Node& node) {
  const auto* reduce = node.op->as<Reduce>();
  return reduce != nullptr && reduce->kind == Reduce::Kind::sum && is_index(node.output()->fact.type);
}

/// The type of the first output or input whose elements count, and which fails the test.
template <class Test>
std::optional<DataType> odd_type(const Node& node, const Test& test) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    // Resize reads its region only to crop.
    if (node.inputs[i] == nullptr || node.op->input_use(i) != InputUse::elements) continue;
    if (i > 0 && is_any<Resize>(*node.op)) continue;
    // Attention's positions are always int64.
    if (i >= DotProductAttention::starts && is_any<DotProductAttention>(*node.op)) continue;
    if (!test(node.inputs[i]->fact.type)) return node.inputs[i]->fact.type;
  }
  return test(node.output()->fact.type) ? std::nullopt : std::optional(node.output()->fact.type);
}

}  // namespace

std::string objection_to(const Node& node) {
  const Op& op = *node.op;
  const auto of_type = [&](DataType type) {
    return fmt::format("it has no kernel for {} of {}", op.name(), type);
  };

  if (is_any<Reshape, Transpose, Slice, Split, Expand, Concat, Gather, GatherElements, GatherSlices,
             ConstantOfShape, Pad>(op)) {
    const auto odd = odd_type(node, [](DataType type) { return size_of(type) > 0 && size_of(type) <= 8; });
    if (odd) return of_type(*odd);
    const auto* pad = op.as<Pad>();
    return pad != nullptr ? objection_to_pad(node, pad->mode) : "";
  }
  if (is_half_cast(node) || sums_integers(node)) return {};
  if (const auto objection = objection_to_language(node))
    return node.output()->fact.type == DataType::float32 ? *objection : of_type(node.output()->fact.type);
  if (is_any<Unary, Binary, Clip, Where, Cast>(op)) {
    if (const auto odd = odd_type(node, is_element_type)) return of_type(*odd);
    if (function_of(node)) return {};
    const DataType type = node.input(0)->fact.type;
    return is_any<Clip>(op) && type == DataType::float32 ? "it clips only to constant bounds" : of_type(type);
  }
  if (const auto objection = objection_to_attributes(node)) {
    if (!objection->empty()) return *objection;
    const auto odd = odd_type(node, [](DataType type) { return type == DataType::float32; });
    return odd ? of_type(*odd) : "";
  }
  return fmt::format("it has no kernel for {}", op.name());
}

}  // namespace plait::gpu
