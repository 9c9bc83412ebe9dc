// How the library fails: by exceptions inside, and by a status at its border.
#pragma once

#include <fmt/core.h>

#include <plait/error.hpp>
#include <span>

#include "functions.hpp"

namespace plait::ort {

/// An error that has its code already. plait's own errors get theirs from `status_of`.
class Failure : public Error {
 public:
  Failure(ErrorCode kind, const std::string& message) : Error(message), code(kind) {}
  ErrorCode code;
};

Status* status_of(const std::exception& error);

template <ErrorCode code = ErrorCode::invalid_argument, class... Args>
void expect(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) throw Failure(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// The caller's array, which may be null only if it is empty.
template <class T>
std::span<T> array_of(T* items, size_t count, std::string_view what) {
  expect(items != nullptr || count == 0, "the array of {} is null", what);
  return {items, count};
}

/// The same, for an array of pointers of which none may be null.
template <class T>
std::span<T* const> pointers_of(T* const* items, size_t count, std::string_view what) {
  const std::span<T* const> all = array_of(items, count, what);
  for (size_t i = 0; i < count; ++i) expect(all[i] != nullptr, "item {} of the {} is null", i, what);
  return all;
}

}  // namespace plait::ort
