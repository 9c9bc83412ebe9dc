#include "backends/common/fuse.hpp"

#include <cmath>

#include "backends/common/fused.hpp"
#include "graph/analysis.hpp"
#include "graph/near_misses.hpp"
#include "graph/replace.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/matmul.hpp"
#include "ops/movement/movement.hpp"
#include "ops/nn/normalization.hpp"

namespace plait {
namespace {

using ElementwiseOp = kernels::Elementwise::Op;

/// A Fused node in the making, and the nodes that it will replace besides the one being visited.
struct Draft {
  Draft(Fused fused, std::vector<Value*> values) : op(std::move(fused)), inputs(std::move(values)) {
    inputs.resize(Fused::input_count);
  }

  Fused op;
  std::vector<Value*> inputs;
  Node* absorbed = nullptr;
};

bool is_weight(const Value* value, size_t min_rank, size_t max_rank) {
  return value->fact.constant.size() > 0 && value->fact.rank() >= min_rank && value->fact.rank() <= max_rank;
}

/// The Fused node that computes `value` for `reader` alone, if its last stage is still free.
Node* open_producer(const Value* value, const Node& reader) {
  if (value->producer == nullptr || value->only_reader() != &reader) return nullptr;
  const auto holds_denormal = [](const Value* input) {
    return input != nullptr && input->fact.holds_denormal();
  };
  if (std::ranges::any_of(reader.inputs, holds_denormal)) return nullptr;
  const auto* fused = value->producer->op->as<Fused>();
  return fused != nullptr && !fused->activation ? value->producer : nullptr;
}

Draft extend(Node* producer, const Node& node) {
  Draft draft(*producer->op->as<Fused>(), producer->inputs);
  draft.op.label += fmt::format("+{}", node.op->name());
  draft.absorbed = producer;
  return draft;
}

/// True if `value` is [.., 1, 1, columns] and adds no axis to `product`.
bool is_bias(const Value* value, const Fact& product) {
  const Fact& fact = value->fact;
  return fact.constant && product.ranked && fact.rank() >= 1 && fact.rank() <= product.rank() &&
         fact.shape.back() == product.shape.back() &&
         fact.shape.back().is(static_cast<int64_t>(fact.constant.size()));
}

std::optional<Draft> absorb_add(const Node& node) {
  // The newer producer first: the older one's result is the residual, and so the order of the nodes stays.
  const size_t newer = node.input(1)->id > node.input(0)->id ? 1 : 0;
  for (const size_t side : {newer, 1 - newer}) {
    Node* producer = open_producer(node.input(side), node);
    if (producer == nullptr || producer->input(Fused::residual) != nullptr) continue;
    Value* other = node.input(1 - side);
    Draft draft = extend(producer, node);
    if (auto* op = std::get_if<ElementwiseOp>(&draft.op.core)) {
      // Two constants of one shape lie alike, as multiply_add needs.
      const Value* factor = draft.inputs[Fused::operand];
      if (*op != ElementwiseOp::mul || !factor->is_constant() || !other->is_constant() ||
          other->fact.shape != factor->fact.shape) {
        continue;
      }
      *op = ElementwiseOp::multiply_add;
      draft.inputs[Fused::addend] = other;
      return draft;
    }
    const bool is_dense = std::holds_alternative<Fused::Dense>(draft.op.core);
    const bool as_bias =
        is_dense && draft.inputs[Fused::addend] == nullptr && is_bias(other, node.input(side)->fact);
    draft.inputs[as_bias ? Fused::addend : Fused::residual] = other;
    return draft;
  }
  return std::nullopt;
}

/// True for [1 or N, C, 1, 1] and [C, 1, 1] beside images of that rank.
bool is_per_channel(const Fact& fact, size_t image_rank) {
  const size_t spatial = image_rank - 2;
  if (!fact.ranked || fact.rank() <= spatial || fact.rank() > image_rank) return false;
  return std::all_of(fact.shape.end() - spatial, fact.shape.end(), [](Dim dim) { return dim.is(1); });
}

/// A pointwise convolution can scale its input as it reads: DenseNet's BatchNorm and Relu, or
/// squeeze-and-excite.
void absorb_prologue(const Node& node, Draft& draft) {
  const Dims& weights = node.input(1)->fact.shape;
  const bool one_tap = product(weights.slice(2, weights.size())).is(1);
  Node* producer = node.input(0)->only_reader() == &node ? node.input(0)->producer : nullptr;
  const Fused* scaling = producer != nullptr ? fused_with<ElementwiseOp>(*producer) : nullptr;
  if (!one_tap || node.op->as<Conv>()->groups != 1 || scaling == nullptr) return;
  const auto op = std::get<ElementwiseOp>(scaling->core);
  if (op != ElementwiseOp::mul && op != ElementwiseOp::multiply_add) return;
  Value* x = producer->input(Fused::x);
  Value* scale = producer->input(Fused::operand);
  if (op == ElementwiseOp::mul && is_per_channel(x->fact, weights.size())) std::swap(x, scale);
  if (!is_per_channel(scale->fact, weights.size())) return;
  draft.inputs[Fused::x] = x;
  draft.inputs[Fused::input_scale] = scale;
  draft.inputs[Fused::input_shift] = producer->input(Fused::addend);
  draft.op.input_activation = scaling->activation;
  draft.op.label = scaling->label + "+" + draft.op.label;
  draft.absorbed = producer;
}

std::optional<Draft> batch_norm_as_multiply_add(Graph& graph, const Node& node, float epsilon) {
  const Fact& x = node.input(0)->fact;
  if (!x.ranked || x.rank() < 2 || !x.shape[1].is_constant()) return std::nullopt;
  Tensor statistics[4];
  for (size_t i = 0; i < 4; ++i) {
    statistics[i] = aligned(node.input(i + 1)->fact.constant);
    if (statistics[i].type() != DataType::float32) return std::nullopt;
  }
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.shape[1].value();
  Tensor scale(DataType::float32, shape);
  Tensor shift(DataType::float32, shape);
  for (size_t channel = 0; channel < scale.size(); ++channel) {
    const auto statistic = [&](size_t i) -> double { return statistics[i].values<float>()[channel]; };
    const double factor = statistic(0) / std::sqrt(statistic(3) + epsilon);
    scale.values<float>()[channel] = static_cast<float>(factor);
    shift.values<float>()[channel] = static_cast<float>(statistic(1) - statistic(2) * factor);
  }
  return Draft({ElementwiseOp::multiply_add, node.op->name()},
               {node.input(0), graph.add_constant(std::move(scale)), graph.add_constant(std::move(shift))});
}

/// The product of `x` and the node's second input, if that is a constant matrix, or a narrow one behind its
/// Cast.
std::optional<Draft> dense_by(const Node& node, Value* x, bool transposed) {
  Value* const given = node.input(1);
  Value* const narrow = narrow_matrix_behind(given);
  if (narrow == nullptr && !is_weight(given, 2, 2)) return std::nullopt;
  Draft draft({Fused::Dense{transposed}, node.op->name()}, {x, narrow != nullptr ? narrow : given});
  if (narrow != nullptr) draft.absorbed = given->producer;
  return draft;
}

/// MatMul by the transpose of a constant matrix, which folding leaves alone where the matrix has other uses.
std::optional<Draft> dense_by_transpose(const Node& node) {
  Node* producer = node.input(1)->producer;
  const auto* transpose = producer != nullptr ? producer->op->as<Transpose>() : nullptr;
  if (transpose == nullptr || !is_weight(producer->input(0), 2, 2) || transpose->permutation(2) != Axes{1, 0})
    return std::nullopt;
  Draft draft({Fused::Dense{.transposed = true}, node.op->name()}, {node.input(0), producer->input(0)});
  if (node.input(1)->only_reader() == &node) draft.absorbed = producer;
  return draft;
}

/// For an activation that stays a step of its own.
void note_shared_product(const Node& activation) {
  const Value& input = *activation.input(0);
  if (!NearMissLog::is_open() || input.producer == nullptr) return;
  if (fused_with<Conv>(*input.producer) == nullptr && fused_with<Fused::Dense>(*input.producer) == nullptr)
    return;
  const Node* const inside[] = {&activation};
  if (const auto use = use_outside(input, inside))
    NearMissLog::note("activation into product", activation, *use);
}

std::optional<Draft> draft_for(Graph& graph, const Node& node, bool may_absorb) {
  if (const auto* conv = node.op->as<Conv>()) {
    if (!has_packable_filters(node)) {
      NearMissLog::note("packed convolution", node,
                        "it needs constant weights and bias, and one or two spatial axes");
      return std::nullopt;
    }
    Draft draft({*conv, conv->name()}, node.inputs);
    if (may_absorb) absorb_prologue(node, draft);
    return draft;
  }
  if (node.op->as<MatMul>() != nullptr) {
    if (auto draft = dense_by(node, node.input(0), false)) return draft;
    return dense_by_transpose(node);
  }
  if (const auto* norm = node.op->as<BatchNorm>())
    return batch_norm_as_multiply_add(graph, node, norm->epsilon);
  if (const auto* binary = node.op->as<Binary>(); binary != nullptr && binary->kind == Binary::Kind::pow) {
    const Fact& exponent = node.input(1)->fact;
    if (exponent.known_float() != 2.0F || exponent.rank() > node.input(0)->fact.rank()) return std::nullopt;
    return Draft({ElementwiseOp::mul, node.op->name()}, {node.input(0), node.input(0)});
  }
  if (const auto op = as_binary(node)) {
    if (auto draft = may_absorb && *op == ElementwiseOp::add ? absorb_add(node) : std::nullopt) return draft;
    Draft draft({*op, node.op->name()}, node.inputs);
    if (*op == ElementwiseOp::mul && node.input(0)->is_constant())
      std::swap(draft.inputs[Fused::x], draft.inputs[Fused::operand]);
    return draft;
  }
  if (const auto activation = as_activation(node); activation && may_absorb) {
    if (Node* producer = open_producer(node.input(0), node)) {
      Draft draft = extend(producer, node);
      draft.op.activation = *activation;
      return draft;
    }
    note_shared_product(node);
  }
  return std::nullopt;
}

/// Replaces `node`, and what the draft has absorbed, by one node where `node` stood.
void fuse_draft(Graph& graph, Node* node, Draft draft) {
  // A node is named for its core, which a prologue is not.
  const bool is_extension =
      draft.absorbed != nullptr && node->op->as<Conv>() == nullptr && node->op->as<MatMul>() == nullptr;
  fuse_nodes(graph, *node, {&draft.absorbed, draft.absorbed != nullptr ? 1U : 0U},
             (is_extension ? draft.absorbed : node)->name, std::make_shared<Fused>(std::move(draft.op)),
             std::move(draft.inputs));
}

/// Spells Gemm out, so that its bias and what follows it fuse as they do after MatMul.
void expand_gemm(Graph& graph, Node* node, const Gemm& gemm) {
  const auto add = [&]<class Kind>(const Kind& op, std::vector<Value*> inputs) {
    return graph.add_node(std::make_shared<Kind>(op), std::move(inputs), 1, node->name, node)->output();
  };
  const auto scaled = [&](Value* value, float factor) {
    if (factor == 1) return value;
    const Tensor scalar(DataType::float32, {});
    scalar.values<float>()[0] = factor;
    return add(Binary(Binary::Kind::mul), {value, graph.add_constant(scalar)});
  };
  Value* a = gemm.transpose_a ? add(Transpose(), {node->input(0)}) : node->input(0);
  Value* b = node->input(1);
  Value* result = nullptr;
  std::vector<Node*> merged;
  if (const auto draft = dense_by(*node, a, gemm.transpose_b)) {
    result = add(draft->op, draft->inputs);
    if (draft->absorbed != nullptr) merged.push_back(draft->absorbed);
  } else {
    result = add(MatMul(), {a, gemm.transpose_b ? add(Transpose(), {b}) : b});
  }
  Node* const product = result->producer;
  result = scaled(result, gemm.alpha);
  if (node->input(2) != nullptr && gemm.beta != 0)
    result = add(Binary(Binary::Kind::add), {result, scaled(node->input(2), gemm.beta)});
  replace_node(graph, *node, {.results = {&result, 1}, .merged = merged, .heir = product});
}

void adopt_block_product(Graph& graph, Node& node) {
  const auto* product = node.op->as<MatMulBlocks>();
  if (product == nullptr || node.on_host || !computes_in_float(node)) return;
  if (const std::string objection = objection_to_packing_blocks(node); !objection.empty())
    return NearMissLog::note("packed block product", node, objection);
  std::vector<Value*> inputs(Fused::input_count);
  inputs[Fused::x] = node.input(MatMulBlocks::x);
  inputs[Fused::operand] = node.input(MatMulBlocks::weights);
  inputs[Fused::addend] = node.input(MatMulBlocks::bias);
  inputs[Fused::operand_scales] = node.input(MatMulBlocks::scales);
  inputs[Fused::operand_zeros] = node.input(MatMulBlocks::zeros);
  fuse_nodes(graph, node, {}, node.name,
             std::make_shared<Fused>(Fused::Dense{.quantized = *product}, product->name()), inputs);
}

/// `visit` may remove the node that it is given, and earlier ones. Shape arithmetic is passed over: the
/// planner computes it by the reference kernels, which a Fused node lacks.
template <class Visit>
void for_float_nodes(Graph& graph, const Visit& visit) {
  ShapeArithmetic arithmetic;
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (!arithmetic.includes(node) && computes_in_float(node)) visit(node);
  }
}

void make_fused_nodes(Graph& graph, bool may_absorb) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) adopt_block_product(graph, *next++);
  for_float_nodes(graph, [&](Node& node) {
    const auto* gemm = node.op->as<Gemm>();
    if (gemm != nullptr && node.input(0)->fact.ranked && node.input(1)->fact.ranked)
      expand_gemm(graph, &node, *gemm);
  });
  for_float_nodes(graph, [&](Node& node) {
    if (auto draft = draft_for(graph, node, may_absorb)) fuse_draft(graph, &node, std::move(*draft));
  });
}

}  // namespace

bool has_packable_filters(const Node& node) {
  const Value *const weights = node.input(1), *const bias = node.input(2);
  if (!is_weight(weights, 3, 4) || (bias != nullptr && !bias->is_constant())) return false;
  if (node.output()->fact.ranked) return true;
  // With an input of unknown rank, as after an If, the shape rule has yet to check them.
  const Fact any_input{.ranked = true, .shape = Dims(weights->fact.rank(), Dim::unknown())};
  const Fact* const inputs[] = {&any_input, &weights->fact, bias != nullptr ? &bias->fact : nullptr};
  Fact result;
  try {
    node.op->infer_shapes({inputs, {&result, 1}});
    return true;
  } catch (const Invalid&) {
    return false;
  }
}

std::string objection_to_packing_blocks(const Node& node) {
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  // Without the rank of its input, the shape rule has not checked the weights.
  const bool can_pack = std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_known) &&
                        node.input(MatMulBlocks::groups) == nullptr && node.output()->fact.ranked;
  return can_pack ? "" : "it needs constant weights, an input of known rank, and no g_idx";
}

void fuse(Graph& graph) { make_fused_nodes(graph, true); }
void adopt_singly(Graph& graph) { make_fused_nodes(graph, false); }

}  // namespace plait
