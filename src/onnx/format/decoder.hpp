// Turns encoded tensors and attributes into values.
#pragma once

#include <unordered_map>

#include "onnx/format/external_data.hpp"
#include "onnx/format/proto.hpp"
#include "ops/quantized/unpack.hpp"
#include "ops/support/attributes.hpp"

namespace plait::onnx {

struct TensorProto;

/// A tensor of 2- or 4-bit integers: its bytes, and the operator that reads them.
struct PackedIntegers {
  Tensor bytes;
  UnpackIntegers unpack;
};

/// Its calls throw Invalid, ModelError, UnsupportedError or LimitError; the caller adds whose value it was.
class Decoder {
 public:
  /// `file` holds the model, or is null if that is in the caller's memory.
  Decoder(const MappedFile* file, ExternalData external) : file_(file), external_(std::move(external)) {}

  /// Reads none of the tensor's data.
  static std::pair<DataType, Shape> type_and_shape(std::string_view message);
  /// Large tensors that are stored as plain bytes are borrowed; all others are copied.
  Tensor tensor(std::string_view message);
  /// None if the tensor has another type.
  std::optional<PackedIntegers> packed_integers(std::string_view message);
  /// The dense form of a SparseTensorProto.
  Tensor sparse_tensor(std::string_view message);
  Attributes attributes(const NodeProto& node);

 private:
  Attribute attribute(std::string_view message);
  Tensor decode(const TensorProto& proto, std::string_view message);
  Tensor densify(std::string_view message);

  const MappedFile* file_;
  ExternalData external_;
  /// By where they lie in the file, since each call of a function reads its constants again.
  std::unordered_map<const char*, Tensor> decoded_;
  size_t densified_bytes_ = 0;
};

}  // namespace plait::onnx
