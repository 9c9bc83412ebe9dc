#include "base/replacement_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace plait {

ReplacementFile::ReplacementFile(const std::filesystem::path& path) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A link stays one, and the working directory may change meanwhile.
    target_ = exists ? std::filesystem::canonical(path, error_) : std::filesystem::absolute(path, error_);
    if (error_) return;
    const mode_t mode = exists ? old.st_mode & 0777 : 0666;
    for (int attempt = 0; attempt == 0 || (descriptor_ < 0 && errno == EEXIST); ++attempt) {
      draft_ = fmt::format("{}.{}.part", target_, attempt);
      descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    }
  }
  note_unless(descriptor_ >= 0);
}

ReplacementFile::~ReplacementFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void ReplacementFile::note_unless(bool succeeded) {
  if (!succeeded && !error_) error_.assign(errno, std::generic_category());
}

void ReplacementFile::write(std::string_view bytes) {
  while (!bytes.empty() && !error_) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    note_unless(written >= 0 || errno == EINTR);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void ReplacementFile::commit() {
  if (descriptor_ < 0 || draft_.empty()) return;
  // Some file systems report a full disk only now.
  note_unless(fsync(descriptor_) == 0 || errno == EINVAL);
  if (!error_) note_unless(std::rename(draft_.c_str(), target_.c_str()) == 0);
  if (error_) unlink(draft_.c_str());
}

}  // namespace plait
