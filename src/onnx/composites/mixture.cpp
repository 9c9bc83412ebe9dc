// com.microsoft's MoE and QMoE: a router picks a few experts for each token, each expert is a feed-forward
// layer, and the token gets a weighted sum of their results.
#include <bit>
#include <cmath>

#include "onnx/composites/composites.hpp"
#include "onnx/composites/formula_builder.hpp"
#include "ops/quantized/experts.hpp"

namespace plait::onnx {
namespace {

/// One of fc1, fc2 and fc3.
struct ExpertLayer {
  Value *weights = nullptr, *bias = nullptr, *scales = nullptr, *zeros = nullptr;
  ExpertProduct op;
};

/// Both are [tokens][k].
struct Routes {
  Value *chosen, *shares;
};

/// Phi-MoE's rule: each of two experts gets its share of a softmax over the scores that are close to its own,
/// and the second does not compete with the first.
Value* sparse_mixer_shares(const FormulaBuilder& make, Value* scores, const Values& best) {
  constexpr float closeness = 0.02F;  // twice the router's jitter, which no attribute gives
  const DataType type = scores->fact.type;
  Value* const nothing = make.number(-INFINITY, type);
  Values shares;
  Value* rivals = scores;
  for (int64_t place = 0; place < 2; ++place) {
    Value* const score = make.slice(best[0], 1, make.size(place), make.size(place + 1));
    Value* const expert = make.slice(best[1], 1, make.size(place), make.size(place + 1));
    Value* const magnitude = make("Abs", {scores});
    Value* const unit = make("Where", {make("Less", {magnitude, score}), score, magnitude});
    Value* const is_far =
        make("Greater", {make("Div", {make("Sub", {score, scores}), unit}), make.number(closeness, type)});
    Value* const all = make("Softmax", {make("Where", {is_far, nothing, rivals})});
    shares.push_back(make("GatherElements", {all, expert}, {{"axis", 1}}));
    if (place == 0)
      rivals = make("Where", {make("Equal", {make.range(make.size(scores, 1)), expert}), nothing, scores});
  }
  return make("Concat", shares, {{"axis", 1}});
}

/// `given`, if not null, has the shares that the scores would otherwise decide.
Routes route_tokens(NodeBuilder& node, Value* scores, Value* given) {
  const FormulaBuilder make(node);
  const int64_t count = take_count(node.attributes, "k", 1);
  const Dim experts = scores->fact.ranked ? scores->fact.shape[1] : Dim::unknown();
  require(!experts.is_constant() || count <= experts.value(), "attribute 'k' is {}, but there are {} experts",
          count, experts);
  const bool normalizes = node.attributes.take_flag("normalize_routing_weights");
  const Values best = make.several(2, "TopK", {scores, make.size(count)});
  const auto picked = [&](Value* all) { return make("GatherElements", {all, best[1]}, {{"axis", 1}}); };
  if (node.attributes.take_flag("use_sparse_mixer")) {
    require(count == 2 && given == nullptr, "the sparse mixer needs k=2 and no router_weights");
    return {best[1], sparse_mixer_shares(make, scores, best)};
  }
  if (given == nullptr)
    return {best[1], normalizes ? make("Softmax", {best[0]}) : picked(make("Softmax", {scores}))};
  Value* const shares = picked(given);
  if (!normalizes) return {best[1], shares};
  Value* const total = make("ReduceSum", {shares, make.size(1)});
  Value* const is_zero = make("Equal", {total, make.number(0, total->fact.type)});
  return {best[1], make("Div", {shares, make("Where", {is_zero, make.number(1, total->fact.type), total})})};
}

/// From the results of fc1 and, if not null, fc3 to the input of fc2.
Value* activate_experts(NodeBuilder& node, Value* gate, Value* linear) {
  enum class Kind { relu, gelu, silu, identity, relu2, swiglu, geglu };
  enum Fusion : int64_t { apart, interleaved, halves };
  const FormulaBuilder make(node);
  Attributes& attributes = node.attributes;
  const auto kind = attributes.take_choice<Kind>(
      "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"});
  const float alpha = attributes.take_or("activation_alpha", 1.0F),
              beta = attributes.take_or("activation_beta", 0.0F),
              limit = attributes.take_or("swiglu_limit", INFINITY);
  const bool limits_late = attributes.take_flag("swiglu_limit_after_activation");
  const auto fusion = attributes.take_or<int64_t>("swiglu_fusion", apart);
  require(fusion >= apart && fusion <= halves, "attribute 'swiglu_fusion' is {}; expected 0, 1 or 2", fusion);
  if (kind == Kind::swiglu || kind == Kind::geglu) {
    require((fusion == apart) == (linear != nullptr), "swiglu_fusion={} needs {} weights for fc3", fusion,
            fusion == apart ? "the" : "no");
    if (fusion != apart) {
      Value *const both = gate, *const half = make("Div", {make.size(gate, 2), make.size(2)});
      // The reshape refuses an odd number of columns.
      Value *const tokens = make.size(both, 0), *const choices = make.size(both, 1),
                   *const two = make.size(2);
      const int64_t axis = fusion == interleaved ? 3 : 2;
      Value* const pairs =
          make.reshape(both, {tokens, choices, axis == 3 ? half : two, axis == 3 ? two : half});
      const Values parts = make.several(2, "Split", {pairs, node.integers({1, 1})}, {{"axis", axis}});
      gate = make("Squeeze", {parts[0], make.size(axis)});
      linear = make("Squeeze", {parts[1], make.size(axis)});
    }
  }
  const auto number = [&](float value) { return make.number(value, gate->fact.type); };
  if (kind == Kind::relu || kind == Kind::relu2) gate = make("Relu", {gate});
  if (kind == Kind::relu2) gate = make("Mul", {gate, gate});
  if (kind == Kind::gelu || kind == Kind::geglu) gate = make("Gelu", {gate}, {{"approximate", "tanh"}});
  if (kind == Kind::silu) gate = make("Swish", {gate});
  if (kind == Kind::swiglu) {
    const bool limits = limit != INFINITY;
    if (limits && !limits_late) gate = make("Clip", {gate, nullptr, number(limit)});
    gate = make("Swish", {gate}, {{"alpha", alpha}});
    if (limits && limits_late) gate = make("Clip", {gate, nullptr, number(limit)});
    if (limits) linear = make("Clip", {linear, number(-limit), number(limit)});
    if (beta != 0) linear = make("Add", {linear, number(beta)});
  }
  return linear != nullptr ? make("Mul", {gate, linear}) : gate;
}

/// Older files give float weights the shape of their transposes, and lay them out as newer ones do.
void mend_transposed_shapes(const FormulaBuilder& make, Dim hidden, std::span<ExpertLayer, 3> layers) {
  const Dims& last = layers[1].weights->fact.shape;
  if (layers[1].op.format || may_equal(last[1], hidden) || !may_equal(last[2], hidden)) return;
  for (ExpertLayer& layer : layers) {
    if (Value* const weights = layer.weights)
      layer.weights =
          make.reshape(weights, {make.size(weights, 0), make.size(weights, 2), make.size(weights, 1)});
  }
}

Values mix_experts(NodeBuilder& node, std::span<ExpertLayer, 3> layers, Value* given_shares) {
  const FormulaBuilder make(node);
  Value* const x = node.input(0);
  const size_t rank = known_rank(x, "the input", 2, 3);
  known_rank(node.input(1), "the tensor of the router's scores", 2, 2);
  for (const ExpertLayer& layer : layers) {
    if (layer.weights != nullptr) known_rank(layer.weights, "a tensor of the experts' weights", 3, 3);
  }
  require(layers[2].weights != nullptr || layers[2].bias == nullptr, "fc3 has biases but no weights");
  mend_transposed_shapes(make, x->fact.shape.back(), layers);

  Value* const tokens = rank == 2 ? make.size(x, 0) : make("Mul", {make.size(x, 0), make.size(x, 1)});
  Value* scores = node.input(1);
  for (const ExpertLayer& layer : layers) {
    if (layer.weights == nullptr) continue;
    require(may_equal(scores->fact.shape[1], layer.weights->fact.shape[0]),
            "the router scores {} experts, but there are weights for {}", scores->fact.shape[1],
            layer.weights->fact.shape[0]);
    // This reshape, like the next two, changes nothing. It checks sizes that only a run may know.
    scores = make.reshape(scores, {make.size(scores, 0), make.size(layer.weights, 0)});
  }
  if (given_shares != nullptr) given_shares = make.reshape_like(given_shares, scores);
  const Routes routes = route_tokens(node, scores, given_shares);

  const auto times = [&](Value* rows, const ExpertLayer& layer) {
    return node.add(std::make_shared<ExpertProduct>(layer.op),
                    {rows, routes.chosen, layer.weights, layer.bias, layer.scales, layer.zeros});
  };
  Value* const rows = make.reshape(x, {tokens, make.size(1), make.size(x, -1)});
  Value* const first = times(rows, layers[0]);
  Value* const third =
      layers[2].weights != nullptr ? make.reshape_like(times(rows, layers[2]), first) : nullptr;
  Value* const results = times(activate_experts(node, first, third), layers[1]);
  node.require_no_attributes();
  Value* const shares = make.unsqueeze(make.cast(routes.shares, x->fact.type), {1});
  return {make.reshape_like(make("MatMul", {shares, results}), x)};
}

Values float_mixture(NodeBuilder& node) {
  node.require_arity(3, 8, 1);
  ExpertLayer layers[3];
  for (size_t i = 0; i < 3; ++i) {
    layers[i].weights = i < 2 ? node.input(2 + 2 * i) : node.optional_input(2 + 2 * i);
    layers[i].bias = node.optional_input(3 + 2 * i);
  }
  return mix_experts(node, layers, nullptr);
}

Values quantized_mixture(NodeBuilder& node) {
  constexpr size_t first_zeros = 11, router_weights = 14;
  Attributes& attributes = node.attributes;
  const auto scheme = attributes.take_or<std::string>("quant_type", "int");
  require<UnsupportedError>(scheme == "int", "quant_type '{}' is not supported; expected 'int'", scheme);
  require<UnsupportedError>(attributes.take_or<int64_t>("weights_prepacked", 0) != 1,
                            "weights that are packed for one GPU's kernels are not supported");
  for (size_t i = router_weights + 1; i < node.inputs.size(); ++i)
    require<UnsupportedError>(node.inputs[i] == nullptr,
                              "global scales and activation scales are not supported");
  node.require_arity(3, std::max(node.inputs.size(), router_weights + 1), 1);
  const auto block = attributes.take_or<int64_t>("block_size", 0),
             usual_bits = attributes.take_or<int64_t>("expert_weight_bits", 4);
  require(block == 0 || (block >= 16 && std::has_single_bit(static_cast<uint64_t>(block))),
          "attribute 'block_size' is {}; expected a power of two, from 16 on", block);
  constexpr int64_t level_of_int8 = 4;
  const bool may_round = attributes.take_or<int64_t>("accuracy_level", 0) == level_of_int8;
  ExpertLayer layers[3];
  for (size_t i = 0; i < 3; ++i) {
    const int64_t bits = attributes.take_or(fmt::format("fc{}_expert_weight_bits", i + 1), usual_bits);
    require<UnsupportedError>(bits == 2 || bits == 4 || bits == 8,
                              "weights of {} bits are not supported; expected 2, 4 or 8", bits);
    ExpertLayer& layer = layers[i];
    layer.weights = i < 2 ? node.input(2 + 3 * i) : node.optional_input(2 + 3 * i);
    layer.scales = node.optional_input(3 + 3 * i);
    layer.bias = node.optional_input(4 + 3 * i);
    layer.zeros = node.optional_input(first_zeros + i);
    layer.op.format = BlockFormat{bits, block};
    layer.op.may_round_input = may_round;
  }
  return mix_experts(node, layers, node.optional_input(router_weights));
}

constexpr Composite mixture_entries[] = {{"MoE", float_mixture}, {"QMoE", quantized_mixture}};

}  // namespace

extern constinit const CompositeTable mixture_composites{mixture_entries, microsoft_domain};

}  // namespace plait::onnx
