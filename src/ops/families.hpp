// Each family's part of the registry. The tables are constants, so nothing runs at start-up or on first use.
#pragma once

#include "ops/registry.hpp"

namespace plait {

using OpTable = std::span<const OpEntry>;

extern const OpTable binary_ops, cast_ops, conv_ops, einsum_ops, gather_ops, generate_ops, matmul_ops,
    movement_ops, normalization_ops, pad_ops, pool_ops, ranking_ops, rearrange_ops, reduce_ops, resize_ops,
    cumulative_ops, scatter_ops, vector_norm_ops, reshape_ops, slice_ops, softmax_ops, unary_ops;
extern const OpTable fold_ops, fourier_ops, grid_ops, loss_ops, matrix_ops, by_position_ops, random_ops,
    roi_ops, recurrent_ops, filter_ops;
extern const OpTable integer_product_ops, quantize_ops;

/// One function makes every operator, so that each parser does not expand shared_ptr's templates again.
OpPtr share(const Op* op);

template <class T>
OpPtr make_op(T op) {
  return share(new T(std::move(op)));
}

/// The parser of an operator that has no attributes.
template <class T, auto... arguments>
OpPtr plain(Attributes& /*attributes*/) {
  return make_op(T(arguments...));
}

/// The parser of an operator whose only attribute is `axis`, with the default that its struct gives.
template <class T>
OpPtr with_axis(Attributes& attributes) {
  T op;
  op.axis = attributes.take_or("axis", op.axis);
  return make_op(op);
}

}  // namespace plait
