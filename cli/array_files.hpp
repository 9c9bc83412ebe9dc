// Files that hold arrays: numpy's .npy and .npz, and ONNX's .pb. Errors leave it to the caller to name the
// file.
#pragma once

#include <filesystem>
#include <vector>

#include "elements.hpp"

namespace plait::cli {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Versions 1 to 3, in either order and byte order.
Tensor parse_npy(std::string_view bytes);
std::string to_npy(const Tensor& tensor);

/// Stored or compressed.
std::vector<NamedTensor> parse_npz(std::string_view bytes);
/// Replaces the file only once the new one is whole.
void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& arrays);

/// A TensorProto.
NamedTensor parse_pb(std::string_view bytes);

}  // namespace plait::cli
