// Strings stay out of plans and arenas, since their text has no size that a plan could know.
#pragma once

#include "ops/support/dynamic.hpp"

namespace plait {

/// A dynamic operator that runs the reference kernel of `op`, which takes strings. Its results own their
/// text.
OpPtr on_strings(OpPtr op);

/// Cast from or to strings.
OpPtr make_string_cast(DataType to);

/// Of rank 1. Throws Invalid unless they are UTF-8.
Tensor string_list(const std::vector<std::string>& strings);

/// Gathers the elements of a tensor of strings, where they are parts of no other.
class StringList {
 public:
  /// Where to append the text of the next element.
  std::string& text() { return text_; }
  /// Throws LimitError once the text has outgrown the run's memory.
  void end_element();
  size_t size() const { return ends_.size(); }
  Tensor to_tensor(const Shape& shape) const;

 private:
  std::string text_;
  std::vector<size_t> ends_;
};

/// Lists of strings as a tensor of that shape and one more axis, which `padding` fills up. List i ends at
/// `ends[i]`.
Tensor padded_lists(Shape shape, std::span<const std::string_view> parts, std::span<const size_t> ends,
                    std::string_view padding);

/// The type rule of an operator whose inputs are all tensors of strings.
void require_strings(const Inference& node);

/// The shape rule of an operator that turns each string into a list.
void infer_listed_shape(const Inference& node);

}  // namespace plait
