#include "base/log.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.hpp"
#include "base/fork.hpp"

namespace plait {
namespace {

struct LogSetting {
  LogSetting() {
    const char* setting = std::getenv("PLAIT_LOG");
    const std::string_view level = setting != nullptr ? setting : "";
    debug = level == "debug";
    require<InputError>(debug || level.empty() || level == "off",
                        "PLAIT_LOG is '{}': expected 'debug' or 'off'", level);
  }
  bool debug;
};

constinit PerProcess<LogSetting> log_setting;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

}  // namespace

bool logging() { return log_setting.get().debug; }

std::string abridge(std::string_view text, size_t limit) {
  constexpr std::string_view ellipsis = "...";
  size_t kept = text.size();
  if (kept > limit) {
    kept = limit - std::min(limit, ellipsis.size());
    while (kept > 0 && continues_character(text[kept])) --kept;
  }
  std::string line(text.substr(0, kept));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  if (kept < text.size()) line += ellipsis;
  return line;
}

void log_line(std::string_view text) {
  const std::string line = abridge(fmt::format("plait: {}", text), max_log_line - 1) + '\n';
  while (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

}  // namespace plait
