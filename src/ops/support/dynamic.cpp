#include "ops/support/dynamic.hpp"

#include "ops/support/walk.hpp"

namespace plait {

void DynamicOp::compute(const Arguments& /*node*/) const {
  fail<UnsupportedError>("{} cannot be a step of a plan", name());
}

void require_tensors(const Inference& node, size_t first, size_t count) {
  for (size_t index = first; index < node.inputs.size() && index - first < count; ++index) {
    if (node.has(index))
      require(node.input(index).is_tensor(), "input {} is {}; expected a tensor", index, node.input(index));
  }
}

int64_t only_integer(const Tensor& tensor, std::string_view what) {
  if (tensor.size() != 1) fail("{} has shape {}; expected a scalar", what, Shape(tensor.shape()));
  return read<int64_t>({tensor.type(), {}, tensor.data()});
}

Tensor slice_of(const Tensor& source, size_t axis, int64_t start, int64_t count, const Shape& shape) {
  const TensorView from = view_of(source);
  const AroundAxis around(from.shape, static_cast<int64_t>(axis));
  if (around.outer == 1) {
    const char* const first = from.as<char>() + start * around.inner * size_of(from.type);
    return Tensor::borrow(from.type, shape, first, std::make_shared<Tensor>(source));
  }
  Tensor slice(from.type, shape);
  const TensorView to = view_of(slice);
  const int64_t run = count * around.inner;
  for (int64_t outer = 0; run > 0 && outer < around.outer; ++outer)
    copy_line(from, {(outer * around.length + start) * around.inner, 1, run}, to, {outer * run, 1, run});
  return with_own_text(std::move(slice));
}

void copy_into(const Tensor& target, size_t axis, int64_t start, int64_t count, const Tensor& part) {
  const TensorView from = view_of(part), to = view_of(target);
  const AroundAxis around(to.shape, static_cast<int64_t>(axis));
  const int64_t run = count * around.inner;
  for (int64_t outer = 0; run > 0 && outer < around.outer; ++outer)
    copy_line(from, {outer * run, 1, run}, to, {(outer * around.length + start) * around.inner, 1, run});
}

}  // namespace plait
