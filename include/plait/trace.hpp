// Recording what every thread does, in Chrome's trace format, which Perfetto opens.
#pragma once

#include <plait/export.h>

#include <filesystem>
#include <memory>

namespace plait {

/// Records the steps of runs and the engine's tasks, from all threads, while it is open.
class PLAIT_API Trace {
 public:
  /// Throws InputError if the file cannot be made.
  explicit Trace(const std::filesystem::path& path);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Completes the file, as the destructor does, but throws Error if it could not be written.
  void close();

  class File;

 private:
  std::unique_ptr<File> file_;
};

}  // namespace plait
