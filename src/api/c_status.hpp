// The border between C++'s exceptions and C's status codes.
#pragma once

#include <plait/status.h>

#include <exception>

#include "base/error.hpp"
#include "base/function_ref.hpp"

namespace plait::detail {

/// Calls `body`. What it throws becomes the status, and the thread's `plait_last_error`.
plait_status guarded(FunctionRef<void()> body);

/// Calls a C callback, and throws if it fails: the exception of the last call of plait's that failed inside
/// it, if it returned that status, or else one of the status's class.
void throw_if_failed(std::string_view what, FunctionRef<plait_status()> callback);

/// Null for PLAIT_OK.
std::exception_ptr to_exception(plait_status status, const std::string& message);

/// Throws InputError if the argument of that name is null.
template <class T>
T* not_null(T* pointer, const char* name) {
  require<InputError>(pointer != nullptr, "the argument '{}' is NULL", name);
  return pointer;
}

/// Throws InputError if a struct of options does not give its size. Null if the caller gave none. A struct
/// that has grown gives the size that it had first.
template <class Options>
const Options* checked(const Options* options, size_t first_size = sizeof(Options)) {
  if (options == nullptr) return nullptr;
  require<InputError>(options->size >= first_size, "the options' size is {}; set it to their sizeof, {}",
                      options->size, sizeof(Options));
  return options;
}

}  // namespace plait::detail
