#include "backends/cpu/sibling_products.hpp"

#include "backends/cpu/product.hpp"
#include "kernels/product/block_product.hpp"

namespace plait::cpu {
namespace {

/// One member for one signature.
struct SiblingStep {
  const kernels::BlockedProduct& blocks() const {
    return rounded ? rounded->blocks() : exact.value().blocks();
  }

  void multiply(const Frame& frame, kernels::ConstRows in, const kernels::ProductBlock& block,
                const float* shared, std::byte* scratch) const {
    const kernels::Operands operands{
        {in}, weights->matrix.panels.get(), out.in(frame), {weights->bias.get(), {}, activation}};
    if (rounded) return rounded->multiply(operands, block, shared);
    exact.value().multiply(operands.from_row(block.row), block.rows, block.first_column, block.last_column,
                           scratch);
  }

  const DenseWeights* weights;
  kernels::Activation activation;
  RowsAt out;
  std::optional<kernels::RoundedProduct> rounded;
  std::optional<kernels::FloatProduct> exact;
};

void apply_gate(const Frame& frame, const kernels::SimdTarget& simd, const SiblingStep& gate,
                const SiblingStep& up, const kernels::ProductBlock& block) {
  const kernels::Rows out = gate.out.in(frame).at(block.row, block.first_column);
  simd.elementwise({.op = kernels::Elementwise::Op::mul,
                    .extent = {block.rows, block.last_column - block.first_column},
                    .a = {out},
                    .b = {up.out.in(frame).at(block.row, block.first_column)},
                    .out = out});
}

/// A task computes the same block of both, and multiplies them while they are in the cache.
void run_gated(const Frame& frame, const kernels::SimdTarget& simd, const SiblingStep& gate,
               const SiblingStep& up, kernels::ConstRows in, const float* shared) {
  gate.blocks().for_blocks(frame.parallel, [&](const kernels::ProductBlock& block, std::byte* scratch) {
    gate.multiply(frame, in, block, shared, scratch);
    up.multiply(frame, in, block, shared, scratch);
    apply_gate(frame, simd, gate, up, block);
  });
}

void run_side_by_side(const Frame& frame, std::span<const SiblingStep> members, kernels::ConstRows in,
                      const float* shared) {
  int64_t tasks = 0;
  for (const SiblingStep& member : members) tasks += member.blocks().block_count();
  frame.parallel.for_each(tasks, [&](int64_t task, std::byte* scratch) {
    const SiblingStep* member = members.data();
    for (; task >= member->blocks().block_count(); ++member) task -= member->blocks().block_count();
    member->multiply(frame, in, member->blocks().block(task), shared, scratch);
  });
}

class SiblingKernel final : public Kernel {
 public:
  SiblingKernel(const Node& node, const Context& context)
      : op_(*node.op->as<SiblingProducts>()), machine_(context.machine) {
    for (size_t i = 0; i < op_.members.size(); ++i)
      weights_.emplace_back(context, op_.members[i], node, i * Fused::input_count);
  }

  bool has_packed(size_t input) const override { return input % Fused::input_count != Fused::x; }

  bool lower(Lowering& lowering) const override {
    const auto [x, order] = input_as_rows(lowering, Fused::x);
    const kernels::Machine machine = machine_.with_threads(lowering.threads());
    std::vector<SiblingStep> members;
    double flops = 0;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const PackedMatrix& matrix = weights_[i].matrix;
      const Place out = i < lowering.output_count()
                            ? lowering.output(i, order, Spacing::rows)
                            : lowering.temporary(DataType::float32, lowering.output_shape(), order);
      SiblingStep& member =
          members.emplace_back(SiblingStep{&weights_[i], op_.members[i].activation, {out, order}});
      const kernels::ProductSize size{
          .rows = x.size() / matrix.depth, .columns = matrix.columns, .depth = matrix.depth};
      flops += size.flops();
      if (weights_[i].rounds_rows) {
        member.rounded.emplace(machine, size, matrix.form.blocks);
      } else {
        lowering.reserve_scratch(member.exact.emplace(machine, size, matrix.form).scratch_bytes());
      }
    }
    const auto& rounded = members[0].rounded;
    const Address shared =
        rounded ? lowering.temporary(DataType::float32, {rounded->shared_floats()}, {0}).address : Address();
    // The blocks of a product on pieces depend on its weights, so the two may not have the same.
    const bool takes_pieces = std::ranges::any_of(
        members, [](const SiblingStep& member) { return member.exact && member.exact->takes_pieces(); });
    const std::string_view name = !op_.is_gated  ? "dense.rounded.siblings"
                                  : rounded      ? "dense.rounded.gated"
                                  : takes_pieces ? "dense.gated.pieces"
                                                 : "dense.gated";
    lowering.emit(name, flops,
                  [this, members, shared, takes_pieces, rows = RowsAt(x, order)](const Frame& frame) {
                    const kernels::ConstRows in = rows.in(frame);
                    if (const auto& first = members[0].rounded)
                      first->round(frame.parallel, in, frame.at(shared));
                    if (op_.is_gated && !takes_pieces)
                      return run_gated(frame, *machine_.simd, members[0], members[1], in, frame.at(shared));
                    run_side_by_side(frame, members, in, frame.at(shared));
                    if (op_.is_gated)
                      members[0].blocks().for_blocks(
                          frame.parallel, [&](const kernels::ProductBlock& block, std::byte*) {
                            apply_gate(frame, *machine_.simd, members[0], members[1], block);
                          });
                  });
    return true;
  }

 private:
  const SiblingProducts& op_;
  kernels::Machine machine_;
  std::vector<DenseWeights> weights_;
};

}  // namespace

KernelPtr compile_sibling_products(const Node& node, const Context& context) {
  return node.op->as<SiblingProducts>() != nullptr ? std::make_unique<SiblingKernel>(node, context) : nullptr;
}

}  // namespace plait::cpu
