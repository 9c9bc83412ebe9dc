#include <zip.h>

#include <deque>
#include <memory>

#include "array_files.hpp"
#include "deferred_stop.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// Opens the archive in what `make_source` gives, which is told where to note an error.
template <class MakeSource>
Archive open_archive(int flags, const MakeSource& make_source) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  zip_source_t* source = make_source(&error);
  Archive archive(source != nullptr ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  throw Error(zip_error_strerror(&error));
}

void require_success(bool succeeded, const Archive& archive) {
  if (!succeeded) throw Error(zip_strerror(archive.get()));
}

// In pieces, since the size that an entry states may be a lie.
std::string read_entry(const Archive& archive, zip_uint64_t index) {
  zip_stat_t status;
  require_success(zip_stat_index(archive.get(), index, 0, &status) == 0, archive);
  // Deflate expands a thousandfold at most; with bzip2, a kilobyte can fill the memory.
  expect(status.comp_method == ZIP_CM_STORE || status.comp_method == ZIP_CM_DEFLATE,
         "it is compressed by zip's method {}; numpy only stores or deflates", status.comp_method);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive.get(), index, 0),
                                                                zip_fclose);
  require_success(file != nullptr, archive);
  std::string bytes;
  char piece[1 << 16];
  while (const zip_int64_t count = zip_fread(file.get(), piece, sizeof piece)) {
    if (count < 0) throw Error(zip_file_strerror(file.get()));
    bytes.append(piece, count);
  }
  return bytes;
}

}  // namespace

std::vector<NamedTensor> parse_npz(std::string_view bytes) {
  const Archive archive = open_archive(ZIP_RDONLY, [&](zip_error_t* error) {
    return zip_source_buffer_create(bytes.data(), bytes.size(), 0, error);
  });
  std::vector<NamedTensor> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry = zip_get_name(archive.get(), index, 0);
    require_success(entry != nullptr, archive);
    std::string_view name = entry;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    arrays.push_back(
        {std::string(name), naming(entry, [&] { return parse_npy(read_entry(archive, index)); })});
  }
  return arrays;
}

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& arrays) {
  std::deque<std::string> contents;  // libzip reads them when the archive is closed
  Archive archive = open_archive(ZIP_CREATE | ZIP_TRUNCATE, [&](zip_error_t* error) {
    return zip_source_file_create(path.c_str(), 0, -1, error);
  });
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = contents.emplace_back(to_npy(tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0) zip_source_free(source);
    require_success(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0,
                    archive);
  }
  // This writes a temporary file and renames it. It frees the archive only if it succeeds.
  const DeferredStop stop;
  const auto cancels = [](zip_t*, void*) { return DeferredStop::is_requested() ? 1 : 0; };
  zip_register_cancel_callback_with_state(archive.get(), cancels, nullptr, nullptr);
  zip_t* closing = archive.release();
  if (zip_close(closing) == 0) return;
  archive.reset(closing);
  require_success(false, archive);
}

}  // namespace plait::cli
