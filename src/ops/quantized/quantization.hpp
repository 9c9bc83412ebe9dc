// Reading constant scales and zero points off a graph, for the rewrites and backends that recognise them.
#pragma once

#include "graph/graph.hpp"

namespace plait {

/// One scale and zero point for a whole tensor of 8-bit integers.
struct Quantization {
  bool operator==(const Quantization&) const = default;

  DataType type = DataType::uint8;
  float scale = 1;
  int32_t zero = 0;
};

/// True for a positive scale far from float32's limits, so that rescaling neither overflows nor underflows.
inline bool is_ordinary_scale(float scale) { return scale > 1e-18F && scale < 1e18F; }

/// True for a QuantizeLinear or DequantizeLinear between float32 and 8 bits, with float32 scales and no
/// blocks.
bool converts_bytes(const Node& node);

/// If it is such a node, with one constant and ordinary scale, and a constant zero point.
std::optional<Quantization> quantization_of(const Node& node);

/// The quantisation of the node that computes `value`, if that is such a DequantizeLinear.
std::optional<Quantization> dequantized_from(const Value* value);

/// The elements of a constant, or its only one `count` times. Zeros if it is omitted. T is float or int32_t.
template <class T>
std::vector<T> spread_constant(const Value* value, size_t count);

}  // namespace plait
