// Finding values in a list of keys, which is what the encoders and vectorisers of ai.onnx.ml have in common.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// What a lookup does with a value that is no key.
enum class Unknown { count_of_keys, error };

/// Gives each element's position among `keys` as int64: the last, if it is there twice. The input must be of
/// the keys' class: integers, floats or strings. NaN equals NaN.
OpPtr make_lookup(const Tensor& keys, Unknown unknown = Unknown::count_of_keys);

}  // namespace plait
