// Tensor data that lies in files beside the model.
#pragma once

#include <optional>

#include "onnx/format/mapped_file.hpp"
#include "onnx/import/import.hpp"

namespace plait::onnx {

/// Where a tensor says that its data is; the numbers are decimal text.
struct ExternalLocation {
  std::string_view path;
  std::optional<std::string_view> offset, length;
};

/// Bytes, and the file that they lie in; that is null for the caller's own memory.
struct FileRange {
  std::string_view bytes;
  const MappedFile* file = nullptr;
};

class ExternalData {
 public:
  /// `model` is empty for a model given as bytes. A file that `files` lacks is opened and added to it.
  /// `in_memory` comes before any file.
  ExternalData(std::filesystem::path model, std::optional<std::filesystem::path> data_dir, Files& files,
               const Files& in_memory);

  /// Throws Invalid, naming the file, unless it may be read and has `size` bytes at that place.
  FileRange find(const ExternalLocation& location, size_t size);

 private:
  const MappedFile& open(const std::filesystem::path& path);
  std::filesystem::path resolve(const std::filesystem::path& path) const;

  std::filesystem::path model_;
  std::optional<std::filesystem::path> folder_;  // to which locations are relative
  Files& files_;
  const Files& in_memory_;
};

}  // namespace plait::onnx
