// Writing a file so that a full disk or a killed process leaves the old one whole.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace plait {

/// Writes to a draft beside the file, which takes its place at the end. A device or a pipe is written to
/// directly. There is no buffer, so a forked child that destroys its copy changes nothing.
class ReplacementFile {
 public:
  explicit ReplacementFile(const std::filesystem::path& path);
  ~ReplacementFile();
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;

  /// Does nothing after a failure.
  void write(std::string_view bytes);
  /// Replaces the file; or, after a failure, removes the draft.
  void commit();
  /// The first failure, that of opening included.
  std::error_code error() const { return error_; }

 private:
  void note_unless(bool succeeded);

  std::string target_, draft_;  // empty if there is no draft
  int descriptor_ = -1;
  std::error_code error_;
};

}  // namespace plait
