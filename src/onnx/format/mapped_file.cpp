#include "onnx/format/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/rounding.hpp"

namespace plait::onnx {
namespace {

[[noreturn]] void fail_with_errno() {
  const int code = errno;
  require(code != ENOENT, "no such file");
  fail("it cannot be read: {}", std::generic_category().message(code));
}

class Descriptor {
 public:
  explicit Descriptor(const char* path) : number_(::open(path, O_RDONLY | O_CLOEXEC)) {
    if (number_ < 0) fail_with_errno();
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

std::string read_all(const Descriptor& file) {
  std::string bytes;
  for (char block[16384];;) {
    const ssize_t count = ::read(file.number(), block, sizeof block);
    if (count == 0) return bytes;
    if (count > 0) {
      bytes.append(block, count);
    } else if (errno != EINTR) {
      fail_with_errno();
    }
  }
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  require(path.native().find('\0') == std::string::npos, "the path has a null character");
  const Descriptor file(path.c_str());
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) fail_with_errno();
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode), "it is a device, not a file");

  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    const void* const address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (address != MAP_FAILED) {
      mapping_ = {static_cast<const char*>(address), size};
      return;
    }
    require<LimitError>(errno != ENOMEM, "cannot map its {} bytes: out of memory", size);
  }
  copy_ = read_all(file);
}

MappedFile::~MappedFile() {
  if (!mapping_.empty()) ::munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

std::shared_ptr<const void> MappedFile::lend(std::string_view part) const {
  return {static_cast<const void*>(part.data()),
          [file = shared_from_this(), part](const void*) { file->release(part); }};
}

void MappedFile::release(std::string_view part) const {
  if (mapping_.empty()) return;
  // The pages are clean, so another tensor that shares them merely reads them in again.
  const int64_t page = ::sysconf(_SC_PAGESIZE);
  const int64_t start = part.data() - mapping_.data();
  const int64_t first = round_up(start, page);
  const int64_t last = (start + static_cast<int64_t>(part.size())) / page * page;
  if (first < last) ::madvise(const_cast<char*>(mapping_.data()) + first, last - first, MADV_DONTNEED);
}

}  // namespace plait::onnx
