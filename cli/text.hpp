// Messages, errors and the small notations of the command line.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <plait/error.hpp>
#include <span>
#include <string>
#include <vector>

namespace plait::cli {

/// The command line itself is wrong: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Throws E with that message unless the condition holds.
template <class E = InputError, class... Args>
void expect(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) throw E(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Its `what()`, but in plain words for std::bad_alloc.
const char* message_of(const std::exception& error);

/// Prints "plait: ..." on standard error.
void complain(const std::exception& error);

/// Such as "1x3x224x224"; "scalar" for rank 0.
std::string format_shape(std::span<const int64_t> shape);
/// The reverse. Throws UsageError, naming the flag.
std::vector<int64_t> parse_shape(std::string_view text, std::string_view flag);

std::string join(const std::vector<std::string>& items, std::string_view separator);

/// Whether the name ends in this extension, such as ".csv", in any case.
bool has_extension(const std::filesystem::path& name, const char* extension);
inline bool is_onnx(const std::filesystem::path& name) { return has_extension(name, ".onnx"); }

/// Throws InputError with the system's reason, but not the path.
std::string read_file(const std::filesystem::path& path);

/// Calls `body`, and puts the path in front of the message of any error.
template <class Body>
auto naming(const std::filesystem::path& path, const Body& body) {
  try {
    return body();
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: {}", path.string(), message_of(error)));
  }
}

}  // namespace plait::cli
