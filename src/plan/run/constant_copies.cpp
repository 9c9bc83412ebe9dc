#include "plan/run/constant_copies.hpp"

#include <cstring>

#include "tensor/view.hpp"

namespace plait {

Tensor ConstantCopies::own(const Tensor& constant) {
  if (!constant.is_borrowed()) return constant;
  Tensor& copy = copies_[constant.data()];
  // The address is only a hint: the original may have been freed since, and its memory used again.
  const bool is_same = copy.type() == constant.type() && Shape(copy.shape()) == Shape(constant.shape()) &&
                       std::memcmp(copy.data(), constant.data(), constant.bytes()) == 0;
  if (!is_same) copy = constant.clone();
  return copy;
}

}  // namespace plait
