#include "onnx/format/external_data.hpp"

#include <algorithm>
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

/// The path with every link followed; empty if it leads nowhere.
std::filesystem::path followed(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path.empty() ? "." : path, ignored);
}

bool lies_under(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

ExternalData::ExternalData(std::filesystem::path model, std::optional<std::filesystem::path> data_dir,
                           Files& files, const Files& in_memory)
    : model_(std::move(model)), folder_(std::move(data_dir)), files_(files), in_memory_(in_memory) {
  if (!folder_ && !model_.empty()) folder_ = model_.parent_path();
}

/// A model's archive may hold links to anywhere, and any file can be a tensor. So a link must end in the
/// data's folder, in the model's, or beside the model's real file, which is where the Hugging Face cache
/// keeps both. Its shared store has them in neighbouring folders, under a file that marks it.
std::filesystem::path ExternalData::resolve(const std::filesystem::path& path) const {
  require(path.native().find('\0') == std::string::npos, "the path has a null character");
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  require(error != std::errc::no_such_file_or_directory, "no such file");
  require(!error, "it cannot be read: {}", error.message());
  const std::filesystem::path store = real.parent_path().parent_path();
  const bool is_near_model =
      !model_.empty() &&
      (lies_under(real, followed(model_.parent_path())) || lies_under(real, followed(model_).parent_path()) ||
       (store == followed(model_).parent_path().parent_path() &&
        std::filesystem::exists(store / ".huggingface-shared-blobs", error)));
  require(is_near_model || lies_under(real, followed(*folder_)),
          "a link leads out of the model's folder, to '{}'; if you trust that file, copy it there",
          real.native());
  return real;
}

const MappedFile& ExternalData::open(const std::filesystem::path& path) {
  std::shared_ptr<const MappedFile>& file = files_[path.native()];
  if (!file) {
    const std::filesystem::path real = resolve(path);
    std::error_code ignored;
    // Opening a pipe would wait for a writer.
    require(!std::filesystem::is_fifo(real, ignored), "it is a pipe, not a file");
    file = std::make_shared<MappedFile>(real);
    require(!is_lfs_pointer(file->bytes()), "it is a Git LFS pointer; fetch the data with `git lfs pull`");
  }
  return *file;
}

FileRange ExternalData::find(const ExternalLocation& location, size_t size) {
  const std::filesystem::path relative = inside_folder(location.path);
  const auto given = in_memory_.find(relative.native());
  const bool is_given = given != in_memory_.end();
  if (!folder_ && !is_given) {
    fail("its data is in the external file '{}'; a model given as bytes needs data_dir to find that",
         location.path);
  }
  const std::filesystem::path path = is_given ? relative : folder_.value() / relative;
  try {
    const size_t offset = location.offset ? parse_count("offset", *location.offset) : 0;
    const size_t length = location.length ? parse_count("length", *location.length) : size;
    require(length == size, "the stated length is {} bytes, but the tensor's shape needs {}", length, size);
    const MappedFile& file = is_given ? *given->second : open(path);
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
