#include "onnx/format/external_data.hpp"

#include <charconv>

#include "base/error.hpp"
#include "onnx/format/file_kind.hpp"

namespace plait::onnx {
namespace {

size_t parse_count(std::string_view what, std::string_view text) {
  size_t count = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), count);
  require(result.ec == std::errc() && result.ptr == text.data() + text.size(),
          "the {} '{}' is not a number of bytes", what, text);
  return count;
}

std::filesystem::path inside_folder(std::string_view location) {
  require(!location.empty(), "its external data has no location");
  std::filesystem::path path = std::filesystem::path(location).lexically_normal();
  require(path.is_relative(),
          "the external data's location '{}' is absolute; it must be relative to the model's folder",
          location);
  require(*path.begin() != "..", "the external data's location '{}' climbs out of the model's folder",
          location);
  return path;
}

}  // namespace

const MappedFile& ExternalData::open(const std::filesystem::path& path) {
  std::shared_ptr<const MappedFile>& file = files_[path.native()];
  if (!file) {
    std::error_code ignored;
    // Opening a pipe would wait for a writer.
    require(!std::filesystem::is_fifo(path, ignored), "it is a pipe, not a file");
    file = std::make_shared<MappedFile>(path);
    require(!is_lfs_pointer(file->bytes()), "it is a Git LFS pointer; fetch the data with `git lfs pull`");
  }
  return *file;
}

Extent ExternalData::find(const ExternalLocation& location, size_t size) {
  const std::filesystem::path relative = inside_folder(location.path);
  if (!folder_) {
    fail("its data is in the external file '{}'; a model given as bytes needs data_dir to find that",
         location.path);
  }
  const std::filesystem::path path = *folder_ / relative;
  try {
    const size_t offset = location.offset ? parse_count("offset", *location.offset) : 0;
    const size_t length = location.length ? parse_count("length", *location.length) : size;
    require(length == size, "the stated length is {} bytes, but the tensor's shape needs {}", length, size);
    const MappedFile& file = open(path);
    const size_t available = file.bytes().size();
    require(offset <= available && size <= available - offset,
            "it is too short: it has {} bytes, and the tensor needs {} from offset {}", available, size,
            offset);
    return {file.bytes().substr(offset, size), &file};
  } catch (const Error&) {
    rethrow_with_context(fmt::format("external data '{}'", path.native()), Blame::model);
  }
}

}  // namespace plait::onnx
