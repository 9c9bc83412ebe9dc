// Compiled programs on disk. A cache that is missing, damaged, stale or unwritable only costs a compile.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace plait::gpu {

class CacheEntry {
 public:
  /// `key` is everything that the binary depends on. The folder is `api` in PLAIT_CACHE_DIR, or else in
  /// the user's cache.
  CacheEntry(std::string_view api, std::string key);

  /// Empty unless the file has this very key and is whole.
  std::string read() const;
  /// Other processes see all of it or none.
  void write(std::string_view binary) const;

 private:
  std::string header(std::string_view binary) const;

  std::string key_;
  std::filesystem::path path_;  // empty if there is no place for a cache
};

}  // namespace plait::gpu
