// The debug log, which PLAIT_LOG=debug turns on.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace plait {

/// With its line end. Well under the size up to which a pipe keeps one write whole.
inline constexpr size_t max_log_line = 512;

/// Throws InputError if PLAIT_LOG has an unknown value.
bool logging();

/// `text` with control characters replaced, cut to `limit` bytes with "..." at the end if it is longer.
std::string abridge(std::string_view text, size_t limit);

/// Writes "plait: " and `text` to standard error as one line, in one write, so that threads do not mix.
void log_line(std::string_view text);

}  // namespace plait
