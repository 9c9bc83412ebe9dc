// Repacks the constant inputs of a DequantizeLinear as MatMulNBits and GatherBlockQuantized take them.
#pragma once

#include "graph/graph.hpp"
#include "ops/quantized/blocks.hpp"

namespace plait::passes {

/// Rows of unsigned weights in whole blocks, each block with a scale and perhaps a zero point.
struct BlockMatrix {
  BlockFormat format;
  int64_t rows = 0, depth = 0;
  /// The weights have the axes of the DequantizeLinear's that count rows, and then a row's bytes.
  Tensor weights, scales, zeros;
};

/// Whether the node is a DequantizeLinear of constant weights that have 2 or 4 bits, or 8 bits and blocks.
bool dequantizes_blocks(const Node& node);

/// For such a node. A row runs along the last axis of its weights or, if `transposed`, along the first of
/// their two. Without a matrix, `refusal` says why.
std::optional<BlockMatrix> repack_blocks(const Node& node, bool transposed, std::string_view& refusal);

}  // namespace plait::passes
