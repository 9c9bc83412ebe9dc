// A product by dequantised weights of a few bits, or a look-up in them, reads the integers themselves.
#include <map>

#include "graph/constants.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/cast.hpp"
#include "ops/math/matmul.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/movement.hpp"
#include "ops/quantized/quantize.hpp"
#include "ops/quantized/unpack.hpp"
#include "passes/block_matrix.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// A BlockMatrix in the graph.
struct BlockConstants {
  BlockFormat format;
  int64_t rows = 0, depth = 0;
  Value *weights = nullptr, *scales = nullptr, *zeros = nullptr;
};

/// Repacks each matrix once, so that a tied table and its product read the same constants.
class BlockRepacker {
 public:
  /// Null, and perhaps after Edit::decline, unless the node's weights can stay packed.
  const BlockConstants* repack(Edit& edit, const Node& node, bool transposed) {
    if (!dequantizes_blocks(node)) return nullptr;
    const Granularity& granularity = node.op->as<DequantizeLinear>()->granularity;
    const auto rank = static_cast<int64_t>(node.output()->fact.rank());
    const Key key{node.inputs, granularity.axis < 0 ? granularity.axis + rank : granularity.axis,
                  granularity.block_size, node.output()->fact.type, transposed};
    if (const auto found = known_.find(key); found != known_.end()) return &found->second;
    std::string_view refusal;
    const std::optional<BlockMatrix> matrix = repack_blocks(node, transposed, refusal);
    if (!matrix) {
      edit.decline("{}", refusal);
      return nullptr;
    }
    return &(known_[key] = {matrix->format, matrix->rows, matrix->depth, edit.constant(matrix->weights),
                            edit.constant(matrix->scales),
                            matrix->zeros ? edit.constant(matrix->zeros) : nullptr});
  }

 private:
  using Key = std::tuple<std::vector<Value*>, int64_t, int64_t, DataType, bool>;
  std::map<Key, BlockConstants> known_;
};

/// Matching UnpackIntegers too frees the file's bytes as soon as they are repacked.
Pattern dequantized_constant() { return op<DequantizeLinear>({either({op<UnpackIntegers>(), constant()})}); }

Value* times_number(Edit& edit, Value* x, float factor) {
  if (factor == 1) return x;
  Value* const number = edit.add(Cast(x->fact.type), {edit.constant(scalar_tensor(factor))});
  return edit.add(Binary(Binary::Kind::mul), {x, number});
}

Rewrite multiply_by_blocks(const std::shared_ptr<BlockRepacker>& repacker) {
  const Pattern x = any(), real = dequantized_constant(), turned = op<Transpose>({real}),
                factor = either({real, turned});
  const auto replace = [=](Edit& edit) -> Value* {
    const Fact& matrix = edit[real]->fact;
    if (!matrix.ranked || matrix.rank() != 2 || !edit.result().ranked) return nullptr;
    const auto* gemm = edit.root().op->as<Gemm>();
    const bool is_turned = edit[turned] != nullptr && edit[turned]->fact.ranked &&
                           edit.op<Transpose>(turned).permutation(2)[0] == 1;
    const BlockConstants* blocks =
        repacker->repack(edit, edit.node(real), is_turned == (gemm != nullptr && gemm->transpose_b));
    if (blocks == nullptr) return nullptr;
    MatMulBlocks product;
    product.format = blocks->format;
    product.depth = blocks->depth;
    product.columns = blocks->rows;
    Value* const rows = gemm != nullptr && gemm->transpose_a ? edit.add(Transpose(), {edit[x]}) : edit[x];
    Value* result = edit.add(product, {rows, blocks->weights, blocks->scales, blocks->zeros});
    if (gemm == nullptr) return result;
    result = times_number(edit, result, gemm->alpha);
    Value* const addend = edit.root().input(2);
    if (addend == nullptr || gemm->beta == 0) return result;
    return edit.add(Binary(Binary::Kind::add), {result, times_number(edit, addend, gemm->beta)});
  };
  return {"packed weights", either({op<MatMul>({x, factor}), op<Gemm>({x, factor})}), replace, true};
}

Rewrite gather_from_blocks(const std::shared_ptr<BlockRepacker>& repacker) {
  const Pattern real = dequantized_constant(), indices = any();
  const auto replace = [=](Edit& edit) -> Value* {
    if (!dequantizes_blocks(edit.node(real)) || !edit.result().ranked) return nullptr;
    if (resolve_axis(edit.root().op->as<Gather>()->axis, edit[real]->fact.rank()) != 0)
      return edit.decline("it does not gather along the first axis");
    const BlockConstants* blocks = repacker->repack(edit, edit.node(real), false);
    if (blocks == nullptr) return nullptr;
    GatherBlocks gather;
    gather.format = blocks->format;
    gather.blocked_axis = -1;
    Value* const rows = edit.add(gather, {blocks->weights, edit[indices], blocks->scales, blocks->zeros});
    if (blocks->depth % blocks->format.block == 0) return rows;
    const auto list = [&](int64_t value) { return edit.constant(list_tensor<int64_t>({value})); };
    return edit.add(Slice(), {rows, list(0), list(blocks->depth), list(-1)});
  };
  return {"packed table", op<Gather>({real, indices}), replace, true};
}

}  // namespace

Rewrites keep_weights_packed() {
  const auto repacker = std::make_shared<BlockRepacker>();
  return {multiply_by_blocks(repacker), gather_from_blocks(repacker)};
}

}  // namespace plait::passes
