#include "backends/cpu/blocks.hpp"

#include "backends/cpu/product.hpp"
#include "backends/cpu/tied_weights.hpp"
#include "kernels/product/block_product.hpp"

namespace plait::cpu {
namespace {

const MatMulBlocks* block_product_of(const Node& node) {
  const Fused* op = fused_with<Fused::Dense>(node);
  const auto* dense = op != nullptr ? &std::get<Fused::Dense>(op->core) : nullptr;
  return dense != nullptr && dense->quantized ? &*dense->quantized : nullptr;
}

std::vector<float> zeros_as_floats(const MatMulBlocks& size, const Value* zeros) {
  if (zeros == nullptr) return {};
  const Tensor given = aligned(zeros->fact.constant);
  if (given.type() == DataType::float32) return {given.values<float>().begin(), given.values<float>().end()};
  std::vector<float> floats(size.columns * size.blocks());
  for (int64_t column = 0; column < size.columns; ++column) {
    const uint8_t* packed = given.values<uint8_t>().data() + column * size.format.bytes_for(size.blocks());
    for (int64_t block = 0; block < size.blocks(); ++block)
      floats[column * size.blocks() + block] = static_cast<float>(size.format.at(packed, block));
  }
  return floats;
}

}  // namespace

PackedMatrix pack_block_matrix(const Context& context, const MatMulBlocks& size, const Value& words,
                               const Value& scales, const Value* zeros) {
  return context.weights.shared(
      {{&words, &scales, zeros}, {size.depth, size.columns, size.format.block, size.format.bits}}, [&] {
        const Tensor scale_floats = aligned(scales.fact.constant);
        const std::vector<float> zero_floats = zeros_as_floats(size, zeros);
        const kernels::BlockWeights weights{static_cast<int>(size.format.bits),
                                            size.format.block,
                                            size.blocks(),
                                            size.columns,
                                            words.fact.constant.data(),
                                            scale_floats.values<float>(),
                                            zero_floats};
        const kernels::SimdTarget& simd = *context.machine.simd;
        const kernels::PanelForm form = kernels::choose_block_form(context.machine, weights);
        const Weights panels =
            context.weights.allocate(ceil_div(form.bytes(simd, size.depth, size.columns), sizeof(float)));
        kernels::pack_blocks(simd, weights, form.blocks, reinterpret_cast<std::byte*>(panels.get()));
        return PackedMatrix{panels, form, size.depth, size.columns};
      });
}

void tie_block_tables(Graph& graph) {
  std::map<const void*, const Node*> products;  // by their weights' elements
  for (const Node& node : graph.nodes()) {
    if (block_product_of(node) != nullptr) products[node.input(Fused::operand)->fact.constant.data()] = &node;
  }
  for (Node& node : graph.nodes()) {
    const auto* gather = node.op->as<GatherBlocks>();
    Value* const table = node.input(GatherBlocks::table);
    const auto found = gather != nullptr ? products.find(table->fact.constant.data()) : products.end();
    if (found == products.end() || !node.output()->fact.ranked) continue;
    const Node& product = *found->second;
    const MatMulBlocks& size = *block_product_of(product);
    Value* const weights = product.input(Fused::operand);
    const Dims rows{size.columns, size.format.bytes_for(size.depth)};
    if (gather->format != size.format || size.depth % size.format.block != 0 || table->fact.shape != rows ||
        weights->fact.rank() < 2 || !weights->fact.shape[0].is(size.columns) ||
        node.input(GatherBlocks::scales) != product.input(Fused::operand_scales) ||
        node.input(GatherBlocks::zeros) != product.input(Fused::operand_zeros))
      continue;
    auto tied = std::make_shared<GatherBlocks>(*gather);
    tied->has_axis_of_blocks = true;
    node.op = std::move(tied);
    graph.set_input(&node, GatherBlocks::table, weights);
    if (table->readers.empty() && !table->is_output) table->fact.constant = {};
  }
}

KernelPtr compile_blocks(const Node& node, const Context& context) {
  if (block_product_of(node) != nullptr) return compile_dense(node, context);
  const auto* gather = node.op->as<GatherBlocks>();
  if (gather == nullptr || !gather->has_axis_of_blocks) return nullptr;
  MatMulBlocks size;
  size.format = gather->format;
  size.columns = node.input(GatherBlocks::table)->fact.shape[0].value();
  size.depth = node.output()->fact.shape.back().value();
  const PackedMatrix matrix =
      pack_block_matrix(context, size, *node.input(GatherBlocks::table), *node.input(GatherBlocks::scales),
                        node.input(GatherBlocks::zeros));
  return make_lookup_kernel(*context.machine.simd, matrix);
}

}  // namespace plait::cpu
