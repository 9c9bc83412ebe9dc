// What a caller changes about a file as it is read: sizes of its inputs, weights, and seeds.
#pragma once

#include "onnx/format/decoder.hpp"

namespace plait::onnx {

/// Gives the inputs' open axes the sizes that `options` has for their names or denotations. Throws InputError
/// if the file has another size there.
void fix_input_sizes(GraphProto& graph, const ImportOptions& options);

/// A copy of `given`, to stand for the initializer. Throws InputError unless it has that one's type and
/// shape.
Tensor replacement_for(const InitializerProto& initializer, const Tensor& given);

/// If the node draws random numbers and has no seed, gives it `seed`, and advances that.
void give_seed(const NodeProto& node, Attributes& attributes, uint64_t& seed);

}  // namespace plait::onnx
