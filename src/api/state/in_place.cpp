#include "api/state/in_place.hpp"

#include <unordered_set>

#include "backends/common/fused.hpp"
#include "base/checked.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/reduce.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/cached_attention.hpp"
#include "plan/kept/kept_program.hpp"

namespace plait::detail {
namespace {

/// Whether all that follows from this value is the `length` of those nodes.
bool only_decides_length(const Value* start, const std::unordered_set<const Node*>& attentions) {
  std::unordered_set<const Value*> seen{start};
  for (std::vector<const Value*> open{start}; !open.empty();) {
    const Value* value = open.back();
    open.pop_back();
    if (value->is_output) return false;
    for (size_t i = 0; i < value->readers.size(); ++i) {
      const Node* reader = value->readers[i];
      const size_t index = value->reader_inputs[i];
      if (attentions.contains(reader) && index == CachedAttention::length) continue;
      const bool passes_on =
          reader->op->as<Cast>() != nullptr || reader->op->continuity() == Continuity::moves_elements;
      if (!passes_on || index != 0 || reader->outputs.size() != 1) return false;
      if (seen.insert(reader->output()).second) open.push_back(reader->output());
    }
  }
  return true;
}

/// Whether the node sums each row of its first input.
bool sums_rows(const Node& node) {
  const auto* reduce = node.op->as<Reduce>();
  const auto axes =
      reduce != nullptr && node.input(1) != nullptr ? node.input(1)->fact.known_integers() : std::nullopt;
  return axes && reduce->kind == Reduce::Kind::sum &&
         (*axes == std::vector<int64_t>{1} || *axes == std::vector<int64_t>{-1});
}

bool ignores_padding(const Value& mask, const std::unordered_set<const Node*>& attentions) {
  const auto ignores = [&](const Node* reader) {
    if (reader->input(0) != &mask || reader->outputs.size() != 1) return false;
    return sums_rows(*reader) ||
           (reader->op->name() == "Shape" && only_decides_length(reader->output(), attentions));
  };
  return (mask.fact.type == DataType::int64 || mask.fact.type == DataType::int32) && mask.fact.rank() == 2 &&
         !mask.fact.shape[1].is_constant() && !mask.is_output && std::ranges::all_of(mask.readers, ignores);
}

/// Whether the node's lengths are as onnxruntime's tools write them: the mask's sums less one, and its width.
/// A run then writes only behind the keys that the cache holds.
bool follows_mask(const Node& attention, const Value& mask) {
  const auto behind_casts = [](const Value* value) {
    while (value->producer != nullptr &&
           (value->producer->op->as<Cast>() != nullptr || value->producer->op->as<Reshape>() != nullptr))
      value = value->producer->input(0);
    return value;
  };
  const Node* less = behind_casts(attention.input(CachedAttention::lasts))->producer;
  const auto* binary = less != nullptr ? less->op->as<Binary>() : nullptr;
  if (binary == nullptr || binary->kind != Binary::Kind::sub ||
      less->input(1)->fact.known_integers() != std::vector<int64_t>{1})
    return false;
  const Node* sum = behind_casts(less->input(0))->producer;
  return sum != nullptr && sums_rows(*sum) && sum->input(0) == &mask &&
         attention.input(CachedAttention::length)->fact.integers() == std::vector{mask.fact.shape[1]};
}

bool is_cast(const Node* node) { return node != nullptr && node->op->as<Cast>() != nullptr; }

/// The nodes whose caches the pairs are; empty unless they all are, and nothing else reads them.
std::unordered_set<const Node*> attentions_of(const Program& program, std::span<const CarriedPair> pairs) {
  const Graph& graph = program.graph();
  std::unordered_set<const Node*> attentions;
  for (const CarriedPair& pair : pairs) {
    const Value *past = graph.inputs()[pair.input], *present = graph.outputs()[pair.output];
    const bool is_only_an_output =
        present->readers.empty() && std::ranges::count(graph.outputs(), present) == 1;
    // A device keeps a cache of 16-bit floats as it is, so the Casts around the attention have nothing to do.
    if (program.device() != nullptr && is_half(past->fact.type)) {
      const Node *widening = past->only_reader(), *narrowing = present->producer;
      if (!is_cast(widening) || !is_cast(narrowing) || narrowing->input(0)->only_reader() != narrowing)
        return {};
      past = widening->output(), present = narrowing->input(0);
    }
    const Node* node = past->only_reader();
    if (node == nullptr || node->op->as<CachedAttention>() == nullptr || !program.has_tuned_kernel(*node) ||
        pair.token_axis != 2 || !is_only_an_output)
      return {};
    const size_t kind = past->reader_inputs[0] - CachedAttention::past_keys;
    if (kind > 1 || node->output(CachedAttention::present_keys + kind) != present) return {};
    attentions.insert(node);
  }
  if (2 * attentions.size() != pairs.size()) attentions.clear();
  return attentions;
}

/// Whether the file lets this product round its rows to 8 bits, beside which a cache of 16 loses nothing.
bool rounds_rows(const Node& node) {
  const auto* fused = node.op->as<Fused>();
  const auto* dense = fused != nullptr ? std::get_if<Fused::Dense>(&fused->core) : nullptr;
  return dense != nullptr && dense->quantized && dense->quantized->may_round_input;
}

}  // namespace

std::optional<CachePlan> plan_caches(const Executable& model, std::span<const CarriedPair> pairs) {
  const Program* program = model.pipeline.single_plan();
  const auto mask_position = model.input_positions.find(mask_input);
  if (program == nullptr || mask_position == model.input_positions.end()) return std::nullopt;
  const Graph& graph = program->graph();
  const Value& mask = *graph.inputs()[mask_position->second];
  const auto attentions = attentions_of(*program, pairs);
  if (attentions.empty() || !ignores_padding(mask, attentions)) return std::nullopt;

  CachePlan plan{.device = program->device(), .device_type = model.inputs[pairs[0].input].dtype};
  plan.is_narrow = plan.device == nullptr && std::ranges::any_of(graph.nodes(), rounds_rows);
  plan.is_present.resize(graph.outputs().size());
  for (const CarriedPair& pair : pairs) {
    if (model.inputs[pair.input].dtype != plan.device_type) return std::nullopt;
    plan.is_present[pair.output] = true;
    if (is_half(plan.device_type)) plan.present_casts.insert(graph.outputs()[pair.output]->producer);
  }
  const auto element_bytes = static_cast<int64_t>(size_of(plan.device_type));
  int64_t sums_floats = 0;
  for (const Node& node : graph.nodes()) {
    if (!attentions.contains(&node)) continue;
    const Fact &past = node.input(CachedAttention::past_keys)->fact,
               &queries = node.input(CachedAttention::queries)->fact;
    if (node.input(CachedAttention::bias) != nullptr || !follows_mask(node, mask) || !queries.ranked ||
        !past.dim(1).is_constant() || !queries.dim(2).is_constant() || !queries.dim(3).is_constant() ||
        queries.dim(3).value() > INT32_MAX)
      return std::nullopt;
    const kernels::CacheLayout layout{queries.dim(3).value(), plan.is_narrow};
    plan.offsets[&node] = plan.block_floats;
    const int64_t head_floats = plan.device == nullptr ? layout.head_floats()
                                                       : 2 * kernels::CacheLayout::block * layout.size *
                                                             element_bytes / int64_t{sizeof(float)};
    plan.block_floats = checked_add(plan.block_floats, checked_multiply(past.dim(1).value(), head_floats));
    if (plan.device == nullptr)
      sums_floats = std::max(sums_floats, checked_multiply(queries.dim(2).value(), layout.sums_floats()));
  }
  plan.block_floats = checked_add(plan.block_floats, sums_floats);
  for (auto& entry : plan.offsets) entry.second += sums_floats;
  return plan;
}

std::shared_ptr<const KeptProgram> keep_joined_caches(const Executable& model, const Backend& cpu) {
  const Program* program = model.pipeline.single_plan();
  if (program == nullptr) return nullptr;
  std::vector<CachePair> pairs;
  for (const CarriedPair& pair : pairs_by_name(model)) {
    if (pair.token_axis != 2) return nullptr;
    pairs.push_back({pair.input, pair.output});
  }
  std::optional<size_t> mask;
  if (const auto found = model.input_positions.find(mask_input); found != model.input_positions.end()) {
    const Fact& fact = program->graph().inputs()[found->second]->fact;
    if (fact.rank() != 2 || fact.shape[1].is_constant()) return nullptr;
    mask = found->second;
  }
  return pairs.empty() ? nullptr : KeptProgram::make(*program, cpu, pairs, mask);
}

}  // namespace plait::detail
