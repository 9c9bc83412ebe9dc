#include "progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace plait::cli {
namespace {

constexpr const char* clear_line = "\r\033[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Progress::Progress(size_t total, const char* unit)
    : total_(total), unit_(unit), on_terminal_(total > 1 && is_terminal()) {}

void Progress::show(size_t done) {
  if (!on_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (visible_ && now - drawn_ < std::chrono::milliseconds(100)) return;
  constexpr size_t width = 30;
  const std::string filled(width * done / total_, '#');
  fmt::print(stderr, "{}[{:.<{}}] {}/{} {}", clear_line, filled, width, done, total_, unit_);
  visible_ = true;
  drawn_ = now;
}

void Progress::hide() {
  if (visible_) std::fputs(clear_line, stderr);
  visible_ = false;
}

}  // namespace plait::cli
