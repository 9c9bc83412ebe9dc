// A file's bytes, mapped read-only, from which tensors borrow.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace plait::onnx {

class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  /// Reads what cannot be mapped, such as a pipe. Throws Invalid with the cause, but not the path.
  explicit MappedFile(const std::filesystem::path& path);
  /// Stands for a file that had these bytes.
  MappedFile(std::in_place_t /*tag*/, std::string_view bytes) : copy_(bytes) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping_.empty() ? std::string_view(copy_) : mapping_; }

  /// An owner for part of the bytes. It keeps the file mapped, and gives that part's pages back when it goes,
  /// so that a weight does not stay resident beside its packed form.
  std::shared_ptr<const void> lend(std::string_view part) const;

 private:
  void release(std::string_view part) const;

  std::string_view mapping_;
  std::string copy_;
};

}  // namespace plait::onnx
