// Products by a constant matrix, which is packed once.
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/tied_weights.hpp"
#include "kernels/product/block_product.hpp"

namespace plait::cpu {
namespace {

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Node& node, const Context& context)
      : op_(*node.op->as<Fused>()), machine_(context.machine), weights_(context, op_, node) {}

  bool has_packed(size_t input) const override {
    return input == Fused::operand || input == Fused::addend || input >= Fused::operand_scales;
  }

  bool lower(Lowering& lowering) const override {
    const auto [x, order] = input_as_rows(lowering, Fused::x);
    Shape shape = x.shape;
    shape.back() = weights_.matrix.columns;
    const Finish finish(lowering, op_, shape, order, true);
    const auto operands = [this, in = RowsAt(x, order), target = finish.target()](const Frame& frame) {
      return kernels::Operands{{in.in(frame)},
                               weights_.matrix.panels.get(),
                               target.out.in(frame),
                               target.epilogue(frame, weights_.bias.get())};
    };
    const kernels::Machine machine = machine_.with_threads(lowering.threads());
    const kernels::ProductSize size{.rows = x.size() / weights_.matrix.depth,
                                    .columns = weights_.matrix.columns,
                                    .depth = weights_.matrix.depth};
    if (weights_.rounds_rows) {
      const kernels::RoundedProduct product(machine, size, weights_.matrix.form.blocks);
      const Address shared = lowering.temporary(DataType::float32, {product.shared_floats()}, {0}).address;
      lowering.emit("dense.rounded", size.flops(), [product, operands, shared](const Frame& frame) {
        product.run(frame.parallel, operands(frame), frame.at(shared));
      });
    } else {
      const kernels::FloatProduct product(machine, size, weights_.matrix.form);
      lowering.reserve_scratch(product.scratch_bytes());
      lowering.emit(product.takes_pieces() ? "dense.pieces" : "dense", size.flops(),
                    [product, operands](const Frame& frame) {
                      product.run(frame.parallel,
                                  [&](int64_t, int64_t row) { return operands(frame).from_row(row); });
                    });
    }
    finish.emit_rest(*machine_.simd);
    return true;
  }

 private:
  const Fused& op_;
  kernels::Machine machine_;
  DenseWeights weights_;
};

}  // namespace

DenseWeights::DenseWeights(const Context& context, const Fused& op, const Node& node, size_t first_input) {
  const auto input = [&](size_t index) { return node.input(first_input + index); };
  const auto& dense = std::get<Fused::Dense>(op.core);
  const Value& operand = *input(Fused::operand);
  if (dense.quantized) {
    matrix = pack_block_matrix(context, *dense.quantized, operand, *input(Fused::operand_scales),
                               input(Fused::operand_zeros));
    rounds_rows = dense.quantized->may_round_input || context.machine.precision == kernels::Precision::medium;
  } else {
    matrix =
        context.weights.panels(context.machine, operand, dense.transposed, is_tied(operand, context.weights));
  }
  if (const Value* given = input(Fused::addend))
    bias = context.weights.padded(given->fact.constant, 1,
                                  kernels::packed_size(*context.machine.simd, 1, matrix.columns));
}

KernelPtr compile_dense(const Node& node, const Context& context) {
  return fused_with<Fused::Dense>(node) != nullptr ? std::make_unique<DenseKernel>(node, context) : nullptr;
}

}  // namespace plait::cpu
