// Reading and writing the elements of a tensor of any type.
#pragma once

#include <plait/tensor.hpp>
#include <string>

namespace plait::cli {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Wide enough for every 64-bit integer and every double.
using Number = long double;

bool is_floating(DataType type);

Number element(const Tensor& tensor, size_t index);

/// A string as it is, or the shortest text that gives the number back.
std::string element_text(const Tensor& tensor, size_t index);

/// Whether numpy lacks it.
inline bool is_exotic(DataType type) { return type >= DataType::bfloat16; }

/// Rounds to a floating-point type. Throws InputError if the value lies outside the type's range.
void set_element(const Tensor& tensor, size_t index, Number value);

/// A copy by `set_element`; or the tensor itself, if it has that type.
Tensor convert(const Tensor& tensor, DataType type);

/// A copy of `bytes`, which must be exactly that many elements.
Tensor from_bytes(DataType type, std::span<const int64_t> shape, std::string_view bytes);

}  // namespace plait::cli
