// Timing the steps of chosen runs. A Trace, in contrast, sees every run in the process.
#pragma once

#include <plait/export.h>

#include <cstdint>
#include <filesystem>
#include <memory>

namespace plait {

/// Collects the steps of the runs whose `RunOptions::profile` names it, from any threads. It keeps the first
/// million.
class PLAIT_API Profile {
 public:
  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// When it was made, in nanoseconds since 1970. The times in its file count from then.
  uint64_t start_ns() const;
  /// Writes the steps so far as a list of Chrome's trace events, with the fields of onnxruntime's profiles.
  /// Throws Error if the file cannot be written.
  void save(const std::filesystem::path& path) const;

  class Events;
  Events& events() const { return *events_; }

 private:
  std::unique_ptr<Events> events_;
};

}  // namespace plait
