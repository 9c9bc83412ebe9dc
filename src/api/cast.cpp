#include "ops/math/cast.hpp"

namespace plait {

Tensor cast(const Tensor& tensor, DataType type) {
  require<InputError>(
      tensor && !tensor.is_sequence() && tensor.type() != DataType::string && type != DataType::string,
      "only a tensor of numbers can be cast, and only to numbers");
  Tensor result(type, tensor.shape());
  const TensorView input = view_of(tensor), output = view_of(result);
  if (tensor.size() != 0) Cast(type).compute({{&input, 1}, {&output, 1}});
  return result;
}

}  // namespace plait
