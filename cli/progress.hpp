// A progress bar on standard error, which is drawn only if that is a terminal.
#pragma once

#include <chrono>
#include <cstddef>

namespace plait::cli {

class Progress {
 public:
  /// `unit` says what is counted, such as "images".
  Progress(size_t total, const char* unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  /// Cheap enough to call between timed runs: a visible bar is redrawn ten times a second at most.
  void show(size_t done);
  /// Clears the line for other output, until the next `show`.
  void hide();

 private:
  size_t total_;
  const char* unit_;
  bool on_terminal_;
  bool visible_ = false;
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace plait::cli
