#include "output_file.hpp"

#include <unistd.h>

#include <cstring>
#include <fstream>

#include "deferred_stop.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

OutputFile::Format format_of(const std::filesystem::path& name) {
  using enum OutputFile::Format;
  for (const auto& [ending, format] :
       {std::pair{".npz", npz}, {".npy", npy}, {".json", json}, {".csv", csv}, {"", npz}}) {
    if (has_extension(name, ending)) return format;
  }
  expect<UsageError>(!has_extension(name, ".tsv"), "--output writes commas, so name it .csv");
  throw UsageError(
      fmt::format("--output: the name decides the format, and {} is not .npz, .npy, .json or .csv",
                  name.extension().string()));
}

}  // namespace

OutputFile::OutputFile(const std::string& name) {
  if (name.empty()) return;
  naming(name, [&] {
    path = std::filesystem::weakly_canonical(std::filesystem::absolute(name));
    expect(!std::filesystem::is_directory(path), "it is a folder, not a file");
    if (access((path.parent_path() / "").c_str(), W_OK) != 0)
      throw Error(fmt::format("cannot write in its folder: {}", std::strerror(errno)));
  });
  format = format_of(name);
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const DeferredStop deferred;
  const std::filesystem::path partial = fmt::format("{}.{}.partial", path.string(), getpid());
  std::ofstream file(partial, std::ios::binary);
  std::error_code error;
  if (const auto old = std::filesystem::status(path, error); exists(old))
    std::filesystem::permissions(partial, old.permissions(), error);
  file << bytes;
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(partial, path, error);
  if (file && !error) return;
  unlink(partial.c_str());
  throw Error("cannot write it: " + error.message());
}

}  // namespace plait::cli
