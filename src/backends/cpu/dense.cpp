// Products by a constant matrix, which is packed once.
#include "backends/cpu/product.hpp"
#include "backends/cpu/tied_weights.hpp"
#include "kernels/product/block_product.hpp"

namespace plait::cpu {
namespace {

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Node& node, const Context& context, PackedMatrix matrix, bool rounds_rows)
      : op_(*node.op->as<Fused>()),
        machine_(context.machine),
        matrix_(std::move(matrix)),
        rounds_rows_(rounds_rows) {
    if (const Value* bias = node.input(Fused::addend))
      bias_ = context.weights.padded(bias->fact.constant, 1,
                                     kernels::packed_size(*machine_.simd, 1, matrix_.columns));
  }

  bool has_packed(size_t input) const override {
    return input == Fused::operand || input == Fused::addend || input >= Fused::operand_scales;
  }

  bool lower(Lowering& lowering) const override {
    const auto [x, order] = input_as_rows(lowering, Fused::x);
    Shape shape = x.shape;
    shape.back() = matrix_.columns;
    const Finish finish(lowering, op_, shape, order, true);
    const auto operands = [this, in = RowsAt(x, order), target = finish.target()](const Frame& frame) {
      return kernels::Operands{
          {in.in(frame)}, matrix_.panels.get(), target.out.in(frame), target.epilogue(frame, bias_.get())};
    };
    const kernels::Machine machine = machine_.with_threads(lowering.threads());
    const kernels::ProductSize size{
        .rows = x.size() / matrix_.depth, .columns = matrix_.columns, .depth = matrix_.depth};
    if (rounds_rows_) {
      const kernels::RoundedProduct product(machine, size, matrix_.form.blocks);
      const Address shared = lowering.temporary(DataType::float32, {product.shared_floats()}, {0}).address;
      lowering.emit("dense.rounded", size.flops(), [product, operands, shared](const Frame& frame) {
        product.run(frame.parallel, operands(frame), frame.at(shared));
      });
    } else {
      const kernels::FloatProduct product(machine, size, matrix_.form);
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
  PackedMatrix matrix_;
  bool rounds_rows_;
  Weights bias_;
};

}  // namespace

KernelPtr make_dense_kernel(const Node& node, const Context& context, PackedMatrix matrix, bool rounds_rows) {
  return std::make_unique<DenseKernel>(node, context, std::move(matrix), rounds_rows);
}

KernelPtr compile_dense(const Node& node, const Context& context) {
  const Fused* op = fused_with<Fused::Dense>(node);
  if (op == nullptr) return nullptr;
  const Value& matrix = *node.input(Fused::operand);
  const bool transposed = std::get<Fused::Dense>(op->core).transposed;
  return make_dense_kernel(
      node, context,
      context.weights.panels(context.machine, matrix, transposed, is_tied(matrix, context.weights)));
}

}  // namespace plait::cpu
