// The operators that the library runs. Each has a check, which needs no sizes and throws Declined, and a
// builder, which the library may still refuse.
#pragma once

#include "network.hpp"

namespace acl {

/// Each returns how many nodes of the chain it takes.
size_t check_convolution(const Chain& chain);
size_t check_dense(const Chain& chain);
size_t check_pooling(const Chain& chain);
size_t check_quantized_pooling(const Chain& chain);
size_t check_arithmetic(const Chain& chain);
size_t check_concat(const Chain& chain);
size_t check_reshape(const Chain& chain);

/// Each gets the nodes that its check took.
void build_convolution(const Chain& chain, Network& network);
void build_dense(const Chain& chain, Network& network);
void build_pooling(const Chain& chain, Network& network);
void build_relu(const Chain& chain, Network& network);
void build_arithmetic(const Chain& chain, Network& network);
void build_concat(const Chain& chain, Network& network);
void build_reshape(const Chain& chain, Network& network);

/// Declines unless the value is float32, or uint8 where that is allowed, and has a rank that the library
/// takes.
void check_tensor(Value value, bool allows_uint8);

/// From the node's input `scale` and the zero point after it. Declines unless each is one constant.
QuantizationInfo quantization_at(Node node, size_t scale);

}  // namespace acl
