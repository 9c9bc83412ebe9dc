// Throwing plait's errors with a formatted message, and adding context to one on its way up.
#pragma once

#include <fmt/core.h>

#include <plait/error.hpp>
#include <string>
#include <string_view>

namespace plait {

/// An operator cannot accept its attributes, types, shapes or values. Whose fault that is depends on when it
/// is seen, so the caller turns it into a ModelError at load and an InputError in a run.
class Invalid : public Error {
 public:
  using Error::Error;
};

template <class E = Invalid, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw E(fmt::vformat(format, fmt::make_format_args(args...)));
}

template <class E = Invalid, class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail<E, Args...>(format, args...);
  }
}

/// Who an `Invalid` is blamed on.
enum class Blame { model, input };

/// Inside `catch (const Error&)`: throws the same kind of error again as "context: message".
[[noreturn]] void rethrow_with_context(std::string_view context, Blame blame);

/// Formats any T that has `std::string to_string(const T&)`: derive its fmt::formatter from this.
struct FormatByToString {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace plait
