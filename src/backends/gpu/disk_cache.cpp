#include "backends/gpu/disk_cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace plait::gpu {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  constexpr std::pair<const char*, const char*> places[] = {
      {"PLAIT_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "plait"}, {"HOME", ".cache/plait"}};
  for (const auto& [variable, below] : places) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return {};
}

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

CacheEntry::CacheEntry(std::string_view api, std::string key) : key_(std::move(key)), path_(cache_folder()) {
  if (!path_.empty()) path_ /= fs::path(api) / digest(key_);
}

// Drivers crash on a damaged binary, so it has a checksum.
std::string CacheEntry::header(std::string_view binary) const { return key_ + digest(binary); }

std::string CacheEntry::read() const {
  std::ostringstream contents;
  contents << std::ifstream(path_, std::ios::binary).rdbuf();
  const std::string_view file = contents.view();
  const std::string_view binary = file.substr(std::min(file.size(), header({}).size()));
  return file.starts_with(header(binary)) ? std::string(binary) : std::string();
}

void CacheEntry::write(std::string_view binary) const {
  if (path_.empty() || binary.empty()) return;
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  const std::string file = header(binary).append(binary);
  std::string draft = path_.string() + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const bool is_whole = ::write(descriptor, file.data(), file.size()) == std::ssize(file);
  if (close(descriptor) != 0 || !is_whole || rename(draft.c_str(), path_.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace plait::gpu
