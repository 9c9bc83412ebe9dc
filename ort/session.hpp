// A loaded model, and its profile.
#pragma once

#include <sys/types.h>

#include <plait/profile.hpp>
#include <unordered_map>

#include "options.hpp"

namespace plait::ort {

/// Is written by `close`, or else when it is destroyed.
class ProfileFile {
 public:
  explicit ProfileFile(const std::string& prefix);
  ~ProfileFile();
  ProfileFile(const ProfileFile&) = delete;
  ProfileFile& operator=(const ProfileFile&) = delete;

  /// The file's name; empty if it was closed before. After a failure, the steps are there for another try.
  std::string close();
  bool is_open() const { return is_open_; }

  Profile profile;

 private:
  std::string name_;
  std::filesystem::path path_;
  pid_t process_;
  std::atomic<bool> is_open_ = true;
};

/// A handle. Bindings and asynchronous runs hold copies, so the caller may release its own at any time.
struct Session {
  /// Throws if there is no such output.
  size_t position_of(std::string_view output) const;

  Model model;
  std::shared_ptr<const std::unordered_map<std::string_view, size_t>> output_positions;
  std::shared_ptr<ProfileFile> profile_file;  ///< null unless profiling was enabled
};

}  // namespace plait::ort
