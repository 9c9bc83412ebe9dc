// What a plan was made for: the shapes of a segment's inputs, and the values of those that decide a shape.
#pragma once

#include <plait/tensor.hpp>
#include <span>
#include <string>
#include <vector>

namespace plait {

class Signature {
 public:
  Signature() = default;
  Signature(std::span<const Tensor> inputs, const std::vector<bool>& by_value);

  /// Does not allocate.
  bool matches(std::span<const Tensor> inputs, const std::vector<bool>& by_value) const;

 private:
  std::string bytes_;
};

}  // namespace plait
