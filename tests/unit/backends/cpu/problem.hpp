// Random surroundings for the operator under test: how its operands lie, what follows it, and where its
// result goes.
#pragma once

#include "support/running.hpp"

namespace plait::testing {

/// A size up to `most`, which is often 1 or next to a multiple of a vector's width.
int64_t some_size(Network& net, int64_t most);

/// A shape that broadcasts to this one.
Shape narrowed(Network& net, const Shape& shape);

/// A value of this shape: an input, or a chain of transposed, sliced, reversed, expanded and
/// concatenated views of inputs.
Value* operand(Network& net, const Shape& shape, DataType type = DataType::float32);

/// The same for [N, C, ...], and often channels-last already, so that a kernel reads it right up to a guard
/// page.
Value* images(Network& net, const Shape& shape);

/// One of the activations that a kernel can fuse, or none.
Value* activated(Network& net, Value* x);

/// Perhaps adds a residual, which may broadcast either way, then perhaps an activation.
Value* with_epilogue(Network& net, Value* x);

/// Makes `x` an output, by itself or as a part of a Concat, and expects the reference's values from a run in
/// which `kernel` takes a step. An empty result needs no step.
void expect_kernel(Network& net, Value* x, std::string_view kernel);

inline Shape shape_of(const Value* value) { return value->fact.concrete_shape().value(); }

}  // namespace plait::testing
