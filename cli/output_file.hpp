// The file that --output names.
#pragma once

#include <filesystem>
#include <string_view>

namespace plait::cli {

struct OutputFile {
  enum class Format { none, npz, npy, json, csv };

  /// The name decides the format, and an empty one means no file. A slip in the path is found now, and not
  /// after a folder's worth of runs.
  explicit OutputFile(const std::string& name);

  Format format = Format::none;
  std::filesystem::path path;  ///< where any link leads
};

/// Replaces the file only once the new one is whole.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace plait::cli
