// Finds the nodes that an IntegerFused can stand for.
#include "backends/common/activations.hpp"
#include "backends/cpu/integer_fused.hpp"
#include "graph/near_misses.hpp"
#include "graph/replace.hpp"
#include "ops/math/cast.hpp"
#include "ops/quantized/integer_product.hpp"
#include "ops/quantized/quantize.hpp"

namespace plait::cpu {
namespace {

using ElementwiseOp = kernels::Elementwise::Op;

bool is_known(const Value* value) { return value == nullptr || value->is_constant(); }
bool is_scalar(const Value* value) { return value->fact.ranked && product(value->fact.shape).is(1); }

/// An IntegerFused in the making, which takes in one reader of its result after another.
class Chain {
 public:
  Chain(Node& node, const Conv* conv)
      : op_(conv != nullptr ? Fused::Core(*conv) : Fused::Dense()), nodes_{&node}, core_(node) {}

  /// False if the node has to stay as it is.
  bool start(bool is_qlinear) {
    Value* weights = core_.input(is_qlinear ? size_t{QLinearInput::weights} : size_t{IntegerInput::weights});
    const size_t rank = weights->fact.rank();
    if (!weights->is_constant() || weights->fact.constant.size() == 0 || !result().ranked ||
        (op_.conv() != nullptr ? rank > 4 : rank != 2))
      return false;
    columns_ = weights->fact.shape[op_.conv() != nullptr ? 0 : 1].value();
    inputs_[IntegerFused::x] = core_.input(0);
    inputs_[IntegerFused::weights] = weights;
    inputs_[IntegerFused::x_zero] =
        core_.input(is_qlinear ? size_t{QLinearInput::x_zero} : size_t{IntegerInput::x_zero});
    const Value* weight_zero =
        core_.input(is_qlinear ? size_t{QLinearInput::weight_zero} : size_t{IntegerInput::weight_zero});
    if (!is_known(weight_zero) || (is_qlinear && !start_qlinear())) return false;
    op_.weight_zeros = spread_constant<int32_t>(weight_zero, columns_);
    for (const Value* parameter : {inputs_[IntegerFused::x_zero], inputs_[IntegerFused::x_scale]})
      op_.varies_by_row = op_.varies_by_row || (parameter != nullptr && !is_scalar(parameter));
    return true;
  }

  void extend() {
    if (next() == nullptr || next()->op->as<Cast>() == nullptr ||
        next()->output()->fact.type != DataType::float32)
      return;
    op_.scales.assign(columns_, 1);
    take();
    take_scales();
    if (const Value* bias = other_operand(ElementwiseOp::add); bias != nullptr && is_by_column(bias)) {
      op_.bias = spread_constant<float>(bias, columns_);
      take();
    }
    inputs_[IntegerFused::residual] = other_operand(ElementwiseOp::add);
    if (inputs_[IntegerFused::residual] != nullptr) take();
    if (const auto activation = next() != nullptr ? as_activation(*next()) : std::nullopt) {
      op_.floats.activation = *activation;
      take();
    }
    // A residual may need a second step, which works on floats.
    if (next() != nullptr && inputs_[IntegerFused::residual] == nullptr)
      op_.quantization = quantization_of(*next());
    if (op_.quantization) take();
  }

  void commit(Graph& graph) {
    op_.floats.label = core_.op->name();
    fuse_nodes(graph, *nodes_.back(), nodes_, core_.name, std::make_shared<IntegerFused>(std::move(op_)),
               inputs_);
  }

 private:
  bool start_qlinear() {
    const Value *scales = core_.input(QLinearInput::weight_scale), *zero = core_.input(QLinearInput::y_zero);
    const Value* bias = core_.input(QLinearInput::bias);
    const auto divisor = core_.input(QLinearInput::y_scale)->fact.known_float();
    inputs_[IntegerFused::x_scale] = core_.input(QLinearInput::x_scale);
    if (!divisor || !is_known(scales) || !is_known(zero) || !is_known(bias) ||
        inputs_[IntegerFused::x_scale]->fact.type != DataType::float32)
      return false;
    op_.scales = spread_constant<float>(scales, columns_);
    if (bias != nullptr) op_.offsets = spread_constant<int32_t>(bias, columns_);
    op_.divisor = *divisor;
    op_.quantization = {zero->fact.type, 1, spread_constant<int32_t>(zero, 1)[0]};
    return true;
  }

  /// A dynamically quantised model multiplies by the product of its input's scale and the weights' scales.
  void take_scales() {
    Value* factor = other_operand(ElementwiseOp::mul);
    if (factor == nullptr) return;
    if (is_by_column(factor)) {
      op_.scales = spread_constant<float>(factor, columns_);
      return take();
    }
    if (Node* product = factor->producer; product != nullptr && as_binary(*product) == ElementwiseOp::mul) {
      for (const size_t side : {0, 1}) {
        if (!is_for_all(product->input(side)) || !is_by_column(product->input(1 - side))) continue;
        inputs_[IntegerFused::x_scale] = product->input(side);
        op_.scales = spread_constant<float>(product->input(1 - side), columns_);
        nodes_.insert(nodes_.begin(), product);
        return take();
      }
    }
    if (!is_for_all(factor)) return;
    inputs_[IntegerFused::x_scale] = factor;
    take();
  }

  const Fact& result() const { return core_.output()->fact; }
  Node* next() const { return nodes_.back()->output()->only_reader(); }
  void take() { nodes_.push_back(next()); }

  /// The next node's other operand, if that node is such an operation; or else null.
  Value* other_operand(ElementwiseOp op) const {
    if (next() == nullptr || as_binary(*next()) != op) return nullptr;
    return next()->input(next()->input(0) == nodes_.back()->output() ? 1 : 0);
  }

  bool is_for_all(const Value* value) const {
    return is_scalar(value) && value->fact.rank() <= result().rank();
  }

  /// True for a constant that varies along the filters or columns at most, and does not widen the result.
  bool is_by_column(const Value* value) const {
    if (!value->is_constant() || value->fact.rank() > result().rank()) return false;
    const Dims& shape = value->fact.shape;
    const size_t from_end = op_.conv() != nullptr ? result().rank() - 1 : 1;
    return is_scalar(value) || (shape.size() >= from_end && shape[shape.size() - from_end].is(columns_) &&
                                product(shape).is(columns_));
  }

  IntegerFused op_;
  std::vector<Value*> inputs_ = std::vector<Value*>(IntegerFused::input_count);
  std::vector<Node*> nodes_;  // the last computes the result
  const Node& core_;
  int64_t columns_ = 0;
};

bool is_integer_product(const Op& op) {
  return op.as<MatMulInteger>() != nullptr || op.as<QLinearMatMul>() != nullptr ||
         op.as<ConvInteger>() != nullptr || op.as<QLinearConv>() != nullptr;
}

void fuse_product(Graph& graph, Node& node, bool may_absorb) {
  const auto* integer = node.op->as<ConvInteger>();
  const auto* qlinear = node.op->as<QLinearConv>();
  const bool is_qlinear = node.output()->fact.type != DataType::int32;
  Chain chain(node, integer != nullptr ? &integer->conv : qlinear != nullptr ? &qlinear->conv : nullptr);
  if (!chain.start(is_qlinear)) {
    if (node.op->as<MatMulInteger>() != nullptr || node.op->as<QLinearMatMul>() != nullptr)
      return;  // a product of computed matrices has a kernel too
    return NearMissLog::note("packed integer convolution", node,
                             "it needs constant weights, bias, and scales and zero points of its weights and "
                             "result, and one or two spatial axes");
  }
  if (!is_qlinear && may_absorb) chain.extend();
  chain.commit(graph);
}

}  // namespace

void fuse_integers(Graph& graph, bool may_absorb) {
  // They are listed beforehand, since fusing one removes the nodes that follow it.
  std::vector<Node*> products;
  for (Node& node : graph.nodes()) {
    if (is_integer_product(*node.op)) products.push_back(&node);
  }
  for (Node* node : products) fuse_product(graph, *node, may_absorb);
  if (may_absorb) fuse_between_bytes(graph);
}

}  // namespace plait::cpu
