// The copies that a load makes of constants that lie in the model's files. Branches often read the same
// weights, and then share one copy.
#pragma once

#include <plait/tensor.hpp>
#include <unordered_map>

namespace plait {

class ConstantCopies {
 public:
  /// The tensor itself if it owns its elements, or else a copy.
  Tensor own(const Tensor& constant);

 private:
  std::unordered_map<const void*, Tensor> copies_;  // by the address of the original
};

}  // namespace plait
